"""Caches the pool of candidates for each 2 km cell, which is the same for every user in it."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from wherenext.common.arrays import Floats
from wherenext.ranking.base import Items
from wherenext.ranking.spatial_index import Area

T = TypeVar("T")

_CELL_KM = 2


class _Kept(NamedTuple, Generic[T]):
    pool: T
    area: Area
    revision: int


class CandidateCache(Generic[T]):
    """A pool lasts until its area changes, or until a tenth of all items have changed.

    A stale pool cannot leak anything, because visibility is checked for each answer.
    """

    def __init__(self, items: Items, size: int = 16_384) -> None:
        self._items = items
        self._kept: LRUCache[object, _Kept[T]] = LRUCache(size)

    def get(self, name: object, here: Floats, area: Area, choose: Callable[[Floats], T]) -> T:
        """`choose` takes the centre of the cell."""
        cell = tuple(round(axis / _CELL_KM) for axis in here.tolist())
        kept, items = self._kept.get((name, cell)), self._items
        if not kept or kept.area is not area or items.revision > kept.revision + len(items) // 10:
            pool = choose(np.array(cell, float) * _CELL_KM)
            kept = self._kept[name, cell] = _Kept(pool, area, items.revision)
        return kept.pool
