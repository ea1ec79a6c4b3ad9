"""The places that are like one place."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.ranking.base import REFUSED, Ranking, pad_rows, union, unordered
from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.local_places import SMALL_CELL_KM
from wherenext.ranking.patterns import shared_visitors
from wherenext.ranking.place_groups import Group, PlaceGroups
from wherenext.ranking.recommend.listable import enough_of, has_enough, listable, passing_rows
from wherenext.ranking.recommend.reason_codes import Fact, Reason
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.related.visible import may_see
from wherenext.ranking.similarity import (
    Alike,
    compared,
    groups_like,
    has_broad_type,
    most_alike,
    share_a_brand,
    shared_category,
)

_POOL_SIZE = 256


class _Context(NamedTuple):
    here: Floats  # (B, 3)


class Similar:
    """Gives every choice's score, in any order, whatever the limit."""

    def __init__(self, catalogue: Catalogue, groups: PlaceGroups) -> None:
        self._catalogue, self._groups = catalogue, groups
        self._pools: CandidateCache[Alike] = CandidateCache(catalogue, cell_km=SMALL_CELL_KM)

    def rank(self, requests: Sequence[RecommendInput]) -> Ranking:
        here = np.array([request.here.point for request in requests if request.here])
        found = list(map(self._candidates, requests, here))
        rows = pad_rows([alike.rows for alike in found])
        scores = np.full(rows.shape, REFUSED)
        for line, alike, point in zip(scores, found, here, strict=True):
            weights = alike.weights(self._catalogue, point)
            line[len(line) - len(weights) :] = np.log(weights / weights.sum())
        return unordered(rows, scores, _Context(here))

    def reasons(self, subject: int, rows: Ints) -> list[Reason | None]:
        catalogue = self._catalogue
        has_type, reasons = has_broad_type(catalogue, subject), list[Reason | None]()
        for row, shared in zip(
            rows.tolist(), shared_visitors(catalogue, subject, rows), strict=True
        ):
            if share_a_brand(catalogue, subject, row):
                reasons.append((Fact.SAME_BRAND, catalogue.places[row].brand))
            elif category := shared_category(catalogue, subject, row):
                reasons.append((Fact.SAME_CATEGORY, category))
            elif shared:
                reasons.append((Fact.SHARED_VISITORS,))
            elif has_type and catalogue.types[row] == catalogue.types[subject]:
                reasons.append((Fact.SIMILAR_KIND,))
            else:
                reasons.append(None)
        return reasons

    def _candidates(self, request: RecommendInput, here: Floats) -> Alike:
        catalogue, groups = self._catalogue, self._groups
        subject, filters = request.subject, request.filters
        if filters and filters.only is not None:
            # Even in a sum of scores, a guessed id must not tell of a place that they may not see.
            rows = filters.only[may_see(catalogue, request.history, filters.only)]
            return compared(catalogue, subject, rows[filters.passes(catalogue, rows)])
        if filters and filters.category_sets is not None:  # the request says what kind it wants
            nearby, everywhere = passing_rows(catalogue, groups.spatial_index, request, here)
            rows = nearby if everywhere is None else everywhere
        else:
            pool = self._pool(subject, here)
            if len(pool.rows) < _POOL_SIZE or has_enough(catalogue, request, pool.rows):
                kept = filters.passing(catalogue, pool.rows) if filters else slice(None)
                return Alike(pool.rows[kept], pool.likeness[kept])
            rows = union([groups.in_area(each, here).rows for each in self._like(subject)])
            rows = listable(catalogue, request, rows)
        choose = partial(most_alike, catalogue, subject, here, _POOL_SIZE)
        return compared(catalogue, subject, enough_of(catalogue, request, rows, choose))

    def _pool(self, subject: int, here: Floats) -> Alike:
        catalogue, groups = self._catalogue, self._groups

        def choose(centre: Floats) -> Alike:
            rows = union([groups.in_district(each, centre).rows for each in self._like(subject)])
            return compared(
                catalogue, subject, most_alike(catalogue, subject, centre, _POOL_SIZE, rows)
            )

        name = subject, catalogue.revisions[subject]
        return self._pools.get(name, here, groups.area(here), choose)

    def _like(self, subject: int) -> list[Group]:
        like = groups_like(self._catalogue, self._groups, subject)
        if has_broad_type(self._catalogue, subject):
            like.append(self._groups.sharing("types", subject))
        return like
