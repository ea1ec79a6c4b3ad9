"""Which places, besides the user's own, a model scores for each request."""

from collections.abc import Sequence

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Bools, Floats, Ints
from wherenext.ranking.base import FAR_KM, allowed_choices, pad_rows
from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.request import Filters, RecommendInput
from wherenext.ranking.spatial_index import SMALL_CATALOGUE, Area, SpatialIndex

POOL_SIZE = 1536
_ANCHORS, _NEIGHBOURS, _NEIGHBOURHOOD_KM = 6, 128, 2
_ENOUGH_NEARBY = 300  # for the longest list, besides a user's own places


class RecommendCandidates:
    """All of a small catalogue. Of a large one, popular ones near where the user is and goes."""

    def __init__(self, catalogue: Catalogue, score_all_up_to: float = SMALL_CATALOGUE) -> None:
        self._catalogue, self._spatial_index = catalogue, SpatialIndex(catalogue, score_all_up_to)
        self._pools: CandidateCache[Ints] = CandidateCache(catalogue)
        self._neighbours: CandidateCache[Ints] = CandidateCache(catalogue, size=100_000)

    def choose(
        self, requests: Sequence[RecommendInput], here: Floats, own_rows: Ints
    ) -> tuple[Ints, Bools]:
        """Candidate rows (G, C), and what is allowed (B, S + C)."""
        catalogue, own = self._catalogue, own_rows.shape[1]
        if self._spatial_index.is_small:
            rows: Ints = np.arange(len(catalogue))[None]
        else:
            rows = pad_rows(
                [self._candidates_for(*pair) for pair in zip(requests, here, strict=True)]
            )
        allowed = allowed_choices(catalogue, own_rows, rows)
        for index, request in enumerate(requests):
            if request.filters is not None:
                choices = np.concatenate([own_rows[index], rows[index % len(rows)]])
                allowed[index] &= request.filters.passes(catalogue, choices)
        if self._spatial_index.is_small and all(request.filters for request in requests):
            lines = [np.flatnonzero(line) for line in allowed[:, own:]]
            if max(map(len, lines)) < len(catalogue) // 3:  # then it pays to score only them
                rows = pad_rows(lines)
                allowed = np.hstack([allowed[:, :own], rows > 0])
        return rows, allowed

    def _candidates_for(self, request: RecommendInput, here: Floats) -> Ints:
        area, filters = self._spatial_index.around(here), request.filters
        if filters and (filters.radius_meters or filters.categories is not None):
            rows = _passing(self._catalogue, area, filters)
            reaches_further = not 0 < filters.radius_meters <= FAR_KM * 1000
            if reaches_further and len(rows) < request.limit + len(request.history.rows):
                rows = _passing(self._catalogue, self._spatial_index.everywhere(), filters)
            return self._best_nearby(rows, here)

        def choose(centre: Floats) -> Ints:
            source = area if len(area.rows) >= _ENOUGH_NEARBY else self._spatial_index.everywhere()
            return self._best_nearby(source.rows, centre).astype(np.int32)

        pool = self._pools.get(None, here, area, choose)
        if filters and filters.passes(self._catalogue, pool).sum() < _ENOUGH_NEARBY:
            rows = _passing(self._catalogue, self._spatial_index.everywhere(), filters)
            return self._best_nearby(rows, here)
        if len(pool) < POOL_SIZE:
            return pool
        neighbours = map(self._neighbours_of, request.history.rows[:_ANCHORS].tolist())
        rows = np.sort(np.concatenate([pool, *neighbours]))
        return rows.compress(np.append(True, rows[1:] != rows[:-1]))

    def _neighbours_of(self, place: int) -> Ints:
        """The model favours places near the user's latest ones, so those must be candidates."""
        point = self._catalogue.points[place]
        area = self._spatial_index.around(point)

        def choose(_: Floats) -> Ints:
            products = area.points @ point
            close = np.flatnonzero(products > geo.EARTH_RADIUS_KM**2 - _NEIGHBOURHOOD_KM**2 / 2)
            rows, km = area.rows[close], geo.chord_of_product(products[close])
            scores = np.sqrt(self._catalogue.visitor_count[rows] + 0.5) / (km * km + 0.05)
            return _best(rows, scores, _NEIGHBOURS).astype(np.int32)

        return self._neighbours.get(place, point, area, choose)

    def _best_nearby(self, rows: Ints, centre: Floats) -> Ints:
        if len(rows) <= POOL_SIZE:
            return rows
        km = geo.chord_of_product(self._catalogue.points.take(rows, axis=0) @ centre)
        return _best(rows, (self._catalogue.visitor_count[rows] + 0.5) ** 1.5 / (km + 1), POOL_SIZE)


def _best(rows: Ints, scores: Floats, count: int) -> Ints:
    return np.sort(rows[scores.argpartition(-count)[-count:]]) if len(rows) > count else rows


def _passing(catalogue: Catalogue, area: Area, filters: Filters) -> Ints:
    return area.rows[filters.passes(catalogue, area.rows)]
