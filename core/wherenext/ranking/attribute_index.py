"""Finds the places that have an attribute. Most values, such as phone numbers, are of one place
only, so it keeps one flat list of hashes and searches that, in place of a set for each value."""

from collections.abc import Iterable, Mapping

import numpy as np
from cachetools import LRUCache

from wherenext.common.arrays import Bools, Ints
from wherenext.domain.day_slots import with_room

_CACHED = 64


class AttributeIndex:
    """Keys and values match in any letter case."""

    def __init__(self) -> None:
        self._entries = np.zeros((1, 2), np.int64)  # a hash and a row; row 0 once it is replaced
        self._spans = np.zeros((1, 2), np.int32)  # by row: the start and the end of its entries
        self._size = self._replaced = 0
        self._found: LRUCache[int, Ints] = LRUCache(_CACHED)

    def put(self, row: int, attributes: Mapping[str, str]) -> None:
        if not attributes and row >= len(self._spans):
            return
        self._spans = with_room(self._spans, row)
        start, end = self._spans[row].tolist()
        before, after = self._entries[start:end, 0].tolist(), sorted(_hashes(attributes.items()))
        if before == after:
            return
        for changed in set(before).symmetric_difference(after):
            self._found.pop(changed, None)
        self._entries[start:end, 1] = 0
        self._replaced += end - start
        start, self._size = self._size, self._size + len(after)
        self._entries = with_room(self._entries, self._size)
        self._entries[start : self._size, 0], self._entries[start : self._size, 1] = after, row
        self._spans[row] = start, self._size
        if self._replaced > self._size // 2 + len(self._spans):
            self._compact()

    def having(self, attributes: Mapping[str, str], size: int) -> Bools:
        """For each of that many rows, whether it has them all."""
        has_all = np.ones(size, bool)
        for wanted in _hashes(attributes.items()):
            if (rows := self._found.get(wanted)) is None:
                hashes, holders = self._entries[: self._size].T
                rows = self._found[wanted] = holders[hashes == wanted].astype(np.int32)
            has = np.zeros(size, bool)
            has[rows] = True
            has_all &= has
            if not len(rows):
                break
        return has_all

    def _compact(self) -> None:
        is_live = self._entries[: self._size, 1] > 0
        self._spans = np.append(0, is_live.cumsum()).astype(np.int32)[self._spans]
        self._entries = with_room(self._entries[: self._size][is_live], 1)
        self._size, self._replaced = int(is_live.sum()), 0


def _hashes(pairs: Iterable[tuple[str, str]]) -> set[int]:
    return {hash((key.casefold(), value.casefold())) for key, value in pairs}
