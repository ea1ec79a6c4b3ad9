"""Numbers pairs of a cell and a day, for arrays of them at once."""

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Array, Ints

_WIDTH = 37  # three digits in this base count the days to the end of time
_DIGITS = np.array(np.unravel_index(range(clock.END_OF_TIME // clock.DAY + 1), [_WIDTH] * 3))


class DaySlots:
    """A trie in arrays: a cell's number leads to a node, and so does each digit of the day.

    Unlike in a sorted array, adding a pair moves no other. Number 0 stands for all that is absent.
    """

    def __init__(self, cells: int) -> None:
        self._levels = [np.zeros(size, np.int64) for size in (cells, _WIDTH, _WIDTH, _WIDTH)]
        self._counts = [0] * len(self._levels)  # the numbers that each level has given out

    @property
    def count(self) -> int:
        return self._counts[-1]

    def find(self, cells: Ints, days: Ints) -> Ints:
        root, *levels = self._levels
        numbers: Ints = root.take(cells)
        for level, digits in zip(levels, _DIGITS.take(days, axis=1), strict=True):
            numbers = level.take(numbers * _WIDTH + digits)
        return numbers

    def find_or_add(self, cells: Ints, days: Ints) -> Ints:
        numbers = self._numbers_at(0, cells)
        for depth, digits in enumerate(_DIGITS.take(days, axis=1), 1):
            last_entry = (self._counts[depth - 1] + 1) * _WIDTH - 1
            self._levels[depth] = with_room(self._levels[depth], last_entry)
            numbers = self._numbers_at(depth, numbers * _WIDTH + digits)
        return numbers

    def _numbers_at(self, depth: int, entries: Ints) -> Ints:
        level = self._levels[depth]
        new = np.unique(entries[level[entries] == 0])
        level[new] = self._counts[depth] + 1 + np.arange(len(new))
        self._counts[depth] += len(new)
        return level[entries]


def with_room(table: Array, index: int) -> Array:
    """The table, or a copy with zeros up to twice that index."""
    if index < len(table):
        return table
    larger = np.zeros((2 * index, *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger
