"""Which places, besides the user's own, a model scores for each request."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Bools, Floats, Ints, is_among
from wherenext.ranking.base import allowed_choices, best_rows, pad_rows, spare, union
from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.local_places import ENOUGH_NEARBY
from wherenext.ranking.place_types import IS_UNWANTED
from wherenext.ranking.recommend.listable import enough_of, has_enough, passing_rows, with_boosted
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.spatial_index import SMALL_CATALOGUE, SpatialIndex

POOL_SIZE = 1536
_ANCHORS, _NEIGHBOURS, _NEIGHBOURHOOD_KM = 6, 128, 2


class RecommendCandidates:
    """All of a small catalogue. Of a large one, popular ones near where the user is and goes."""

    def __init__(self, catalogue: Catalogue, score_all_up_to: float = SMALL_CATALOGUE) -> None:
        self._catalogue, self.spatial_index = catalogue, SpatialIndex(catalogue, score_all_up_to)
        self._pools: CandidateCache[Ints] = CandidateCache(catalogue)
        self._neighbours: CandidateCache[Ints] = CandidateCache(catalogue, size=100_000)

    def choose(
        self, requests: Sequence[RecommendInput], here: Floats, own_rows: Ints
    ) -> tuple[Ints, Bools]:
        """Candidate rows (G, C), and what is allowed (B, S + C)."""
        catalogue, own = self._catalogue, own_rows.shape[1]
        if self.spatial_index.is_small:
            rows: Ints = np.arange(len(catalogue))[None]
        else:
            pools = map(self._candidates_for, requests, here)
            rows = pad_rows(list(map(with_boosted, requests, pools)))
        allowed = allowed_places(catalogue, requests, own_rows, rows)
        self._spare(requests, rows, allowed[:, own:])
        if self.spatial_index.is_small and all(request.filters for request in requests):
            lines = [np.flatnonzero(line) for line in allowed[:, own:]]
            if max(map(len, lines)) < len(catalogue) // 3:  # then it pays to score only them
                rows = pad_rows(lines)
                allowed = np.hstack([allowed[:, :own], rows > 0])
        return rows, allowed

    def _spare(self, requests: Sequence[RecommendInput], rows: Ints, allowed: Bools) -> None:
        catalogue = self._catalogue
        is_unwanted = IS_UNWANTED.take(catalogue.types.take(rows))
        is_unwanted &= catalogue.visitor_count.take(rows) == 0
        if not is_unwanted.any():
            return
        is_unwanted, can_spare = np.repeat(is_unwanted, len(requests) // len(rows), axis=0), []
        for index, request in enumerate(requests):
            line = rows[index % len(rows)]
            if request.boosts:
                is_unwanted[index] &= ~is_among(line, request.boosts.rows)
            can_spare.append(not request.filters or request.filters.is_open_ended)
            if request.cut_to and can_spare[-1]:
                others = line.compress(allowed[index] & ~is_unwanted[index])
                can_spare[-1] = has_enough(catalogue, request, others)
        spare(allowed, is_unwanted, can_spare)

    def _candidates_for(self, request: RecommendInput, here: Floats) -> Ints:
        area, filters = self.spatial_index.around(here), request.filters
        if filters and filters.only is not None:
            return filters.only
        if filters and filters.is_narrow:
            return self._best_passing(request, here)

        def choose(centre: Floats) -> Ints:
            source = area if len(area.rows) >= ENOUGH_NEARBY else self.spatial_index.everywhere()
            return self._best_nearby(source.rows, centre).astype(np.int32)

        pool = self._pools.get(None, here, area, choose)
        if not has_enough(self._catalogue, request, pool):
            return self._best_passing(request, here)
        if len(pool) < POOL_SIZE:
            return pool
        neighbours = map(self._neighbours_of, request.history.rows[:_ANCHORS].tolist())
        return union([pool, *neighbours])

    def _best_passing(self, request: RecommendInput, here: Floats) -> Ints:
        nearby, everywhere = passing_rows(self._catalogue, self.spatial_index, request, here)
        rows, choose = nearby if everywhere is None else everywhere, self._best_nearby
        return enough_of(self._catalogue, request, rows, partial(choose, centre=here))

    def _neighbours_of(self, place: int) -> Ints:
        """The model favours places near the user's latest ones, so those must be candidates."""
        point = self._catalogue.points[place]
        area = self.spatial_index.around(point)

        def choose(_: Floats) -> Ints:
            products = area.points @ point
            close = np.flatnonzero(products > geo.EARTH_RADIUS_KM**2 - _NEIGHBOURHOOD_KM**2 / 2)
            rows, km = area.rows[close], geo.chord_of_product(products[close])
            scores = np.sqrt(self._popularity(rows)) / (km * km + 0.05)
            return best_rows(rows, scores, _NEIGHBOURS).astype(np.int32)

        return self._neighbours.get(place, point, area, choose)

    def _best_nearby(self, rows: Ints, centre: Floats) -> Ints:
        if len(rows) <= POOL_SIZE:
            return rows
        km = geo.chord_of_product(self._catalogue.points.take(rows, axis=0) @ centre)
        return best_rows(rows, self._popularity(rows) ** 1.5 / (km + 1), POOL_SIZE)

    def _popularity(self, rows: Ints) -> Floats:
        return self._catalogue.prior.take(rows) + self._catalogue.visitor_count.take(rows)


def allowed_places(
    catalogue: Catalogue, requests: Sequence[RecommendInput], own_rows: Ints, rows: Ints
) -> Bools:
    """(B, S + C): what each user may see, and their filters pass."""
    allowed = allowed_choices(catalogue, own_rows, rows)
    for index, request in enumerate(requests):
        if request.filters is not None:
            choices = np.concatenate([own_rows[index], rows[index % len(rows)]])
            allowed[index] &= request.filters.passes(catalogue, choices)
    return allowed
