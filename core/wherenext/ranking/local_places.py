"""The public places that the fallbacks consider around a point.

The models' pool is chosen for the centre of a 2 km cell. With no visits to say which places matter,
that would be the few streets around that centre, so this one is narrowed again for a small cell.
"""

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Floats, Ints, is_among_first
from wherenext.ranking.base import best_rows, union
from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.spatial_index import SpatialIndex

POOL_SIZE, SMALL_CELL_KM = 768, 0.25
ENOUGH_NEARBY = 300  # for the longest list, besides a user's own places
_DISTRICT_SIZE, _OF_ONE_CATEGORY, _SEARCHED_FOR_CHAINS = 8192, 32, 8
_NEXT_DOOR_KM, _DISTANCE_POWER = 0.2, 1.5
KM_FROM_NOWHERE = 1.0


def nearness(km: Floats) -> Floats:
    factors: Floats = (km.astype(np.float32) + _NEXT_DOOR_KM) ** -_DISTANCE_POWER
    return factors


class LocalPlaces:
    """All rows are ascending. They may be stale, so check who may see them."""

    def __init__(self, catalogue: Catalogue, spatial_index: SpatialIndex) -> None:
        self._catalogue, self._spatial_index = catalogue, spatial_index
        self._districts: CandidateCache[Ints] = CandidateCache(catalogue, size=1024)
        self._pools: CandidateCache[Ints] = CandidateCache(catalogue, cell_km=SMALL_CELL_KM)

    def around(self, here: Floats, category: int = 0) -> Ints:
        """The best by their worth and distance. With a category, the best few that have it."""
        catalogue = self._catalogue

        def choose(centre: Floats) -> Ints:
            rows = self._district(centre)
            if not category:
                return self.best(rows, centre, POOL_SIZE).astype(np.int32)
            holds = catalogue.categories_index.holding_any([category])
            return self.best(rows[holds[catalogue.category_sets[rows]]], centre, _OF_ONE_CATEGORY)

        return self._pools.get(category, here, self._spatial_index.around(here), choose)

    def best(self, rows: Ints, point: Floats, count: int) -> Ints:
        if len(rows) <= count:
            return rows
        weights = self.weights(rows, point)
        if not point.any():  # with no distance to tell them apart, one chain could fill the pool
            some = best_rows(np.arange(len(rows)), weights, _SEARCHED_FOR_CHAINS * count)
            some = some[(-weights[some]).argsort(stable=True)]
            is_first = is_among_first(self._catalogue.chains[rows[some]], 1)
            return np.sort(rows[some[(~is_first).argsort(stable=True)[:count]]])
        return best_rows(rows, weights, count)

    def weights(self, rows: Ints, point: Floats) -> Floats:
        """From the Earth's centre all places are equally near."""
        km = np.array(KM_FROM_NOWHERE)
        if point.any():
            km = geo.chord_of_product(self._catalogue.points.take(rows, axis=0) @ point)
        return self._catalogue.worth.take(rows) * nearness(km)

    def further(self, nearby: Ints, rows: Ints, here: Floats) -> Ints:
        """`nearby`, with enough of the whole catalogue's `rows` to fill a list."""
        # No one will go that far, so an even sample serves as well as a pass over them all.
        step = len(rows) // _DISTRICT_SIZE + 1 if here.any() else 1
        return union([nearby, rows[::step]]) if step > 1 else rows

    def _district(self, here: Floats) -> Ints:
        area = self._spatial_index.around(here)

        def choose(centre: Floats) -> Ints:
            rows = area.rows
            if len(rows) < ENOUGH_NEARBY:
                rows = self.further(rows, self._spatial_index.everywhere().rows, centre)
            return self.best(rows, centre, _DISTRICT_SIZE).astype(np.int32)

        if len(area.rows) in range(ENOUGH_NEARBY, _DISTRICT_SIZE):
            return area.rows
        return self._districts.get(None, here, area, choose)
