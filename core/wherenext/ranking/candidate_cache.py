"""Caches the pool of candidates for each cell, which is the same for every user in it."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from wherenext.common import geo
from wherenext.common.arrays import Array, Floats
from wherenext.ranking.base import Items
from wherenext.ranking.spatial_index import Area

T = TypeVar("T", bound=Array | tuple[Array, ...])

_CELL_KM = 2
# Users choose the cells, so the room for pools depends on the catalogue and not on them.
_LEAST_BYTES, _BYTES_PER_ITEM, _ENTRY_BYTES = 8 << 20, 256, 600


class _Kept(NamedTuple, Generic[T]):
    pool: T
    area: Area
    revision: int
    size: int  # in bytes


class CandidateCache(Generic[T]):
    """A pool lasts until its area changes, or until a tenth of all items have changed.

    A stale pool cannot leak anything, because visibility is checked for each answer.
    """

    def __init__(self, items: Items, size: int = 16_384, cell_km: float = _CELL_KM) -> None:
        """`size` is the most pools that it keeps, where their bytes allow."""
        self._items, self._size, self._cell_km = items, size, cell_km
        self._kept: LRUCache[object, _Kept[T]] = LRUCache(math.inf, attrgetter("size"))

    def get(self, name: object, here: Floats, area: Area, choose: Callable[[Floats], T]) -> T:
        """`choose` takes the centre of the cell."""
        cell = tuple(round(axis / self._cell_km) for axis in here.tolist())
        kept, items = self._kept.get((name, cell)), self._items
        if not kept or kept.area is not area or items.revision > kept.revision + len(items) // 10:
            # On the surface, or distances from dot products would be off by up to 100 km.
            pool = choose(np.array(cell) * (geo.EARTH_RADIUS_KM / (math.hypot(*cell) or 1)))
            size = _ENTRY_BYTES + sum(
                a.nbytes for a in (pool if isinstance(pool, tuple) else [pool])
            )
            kept = self._kept[name, cell] = _Kept(pool, area, items.revision, size)
            room = _LEAST_BYTES + _BYTES_PER_ITEM * len(items)
            while self._kept.currsize > room or len(self._kept) > self._size:
                self._kept.popitem()
        return kept.pool
