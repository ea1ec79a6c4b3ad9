"""Groups of public places around a point, such as a category's. Each is found once for an area."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Floats, Ints, is_among_first
from wherenext.ranking.base import best_rows
from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.place_types import APPEAL
from wherenext.ranking.spatial_index import Area, SpatialIndex

DISTRICT_SIZE = 1024
_NOWHERE = np.zeros(3)
_WALK_KM = 1.0  # where a place weighs half
_POPULARITY_POWER = 0.5
_SEARCHED_FOR_CHAINS, _FEWEST_CHAINS = 8, 24


class Members(NamedTuple):
    rows: Ints  # ascending
    strengths: Floats  # how well each belongs, up to 1


class Group(NamedTuple):
    name: Hashable
    find: Callable[[Area], Members]


def merits(catalogue: Catalogue, rows: Ints, point: Floats) -> Floats:
    """Higher for what is popular, near and named. From the Earth's centre all are equally near."""
    km = geo.chord_of_product(catalogue.points.take(rows, axis=0) @ point) * point.any()
    people = catalogue.visitor_count.take(rows) + catalogue.prior.take(rows)
    # Without its type's part: whoever looks at one plumber is glad of another.
    appeal = catalogue.appeal.take(rows) / APPEAL.take(catalogue.types.take(rows))
    weights: Floats = appeal * people**_POPULARITY_POWER / (1 + km / _WALK_KM)
    return weights


def best_first(catalogue: Catalogue, rows: Ints, weights: Floats, count: int) -> Ints:
    """Indices of `rows`. A chain's further branches come last, or it could fill a short list."""
    some = best_rows(np.arange(len(rows)), weights, _SEARCHED_FOR_CHAINS * count)
    some = some[(-weights[some]).argsort(stable=True)]
    chains = catalogue.chains.take(rows[some])
    is_further = ~is_among_first(chains, max(count // _FEWEST_CHAINS, 2)) & (chains > 0)
    return some[is_further.argsort(stable=True)[:count]]


class PlaceGroups:
    def __init__(self, catalogue: Catalogue, spatial_index: SpatialIndex) -> None:
        self._catalogue, self.spatial_index = catalogue, spatial_index
        self._areas: CandidateCache[Members] = CandidateCache(catalogue)
        self._districts: CandidateCache[Members] = CandidateCache(catalogue)

    def area(self, here: Floats) -> Area:
        return self.spatial_index.around(here) if here.any() else self.spatial_index.everywhere()

    def in_area(self, group: Group, here: Floats) -> Members:
        area = self.area(here)
        return self._areas.get((group.name, id(area)), _NOWHERE, area, lambda _: group.find(area))

    def in_district(self, group: Group, here: Floats) -> Members:
        """The best of those in the area, for the 2 km cell."""

        def choose(centre: Floats) -> Members:
            rows, strengths = self.in_area(group, here)
            weights = strengths * merits(self._catalogue, rows, centre)
            kept = best_rows(np.arange(len(rows)), weights, DISTRICT_SIZE)
            return Members(rows[kept], strengths[kept])

        return self._districts.get(group.name, here, self.area(here), choose)

    def of_category(self, category: int) -> Group:
        def find(area: Area) -> Members:
            holds = self._catalogue.categories_index.holding_any([category])
            return _equals(area.rows[holds.take(self._catalogue.category_sets.take(area.rows))])

        return Group(("category", category), find)

    def sharing(self, column: str, row: int) -> Group:
        """The places that have the same value as that one in a column of the catalogue."""
        value = int(getattr(self._catalogue, column)[row])

        def find(area: Area) -> Members:
            return _equals(area.rows[getattr(self._catalogue, column).take(area.rows) == value])

        return Group((column, value), find)


def _equals(rows: Ints) -> Members:
    return Members(rows.astype(np.int32), np.ones(len(rows), np.float32))
