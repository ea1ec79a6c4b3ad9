"""What a user's own check-ins say about the places of their list."""

from collections.abc import Sequence

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Bools, Ints
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.crowd import MOVE_SECONDS
from wherenext.ranking.history import HistoryBatch
from wherenext.ranking.recommend.reason_codes import PARTS_OF_DAY
from wherenext.ranking.recommend.request import RecommendInput

_OFTEN = 3  # times, or days
_HABIT_SHARE, _PART_SHARE = 4, 3  # often is also one in so many of a place's visits, at least
_MOVE = MOVE_SECONDS * clock.SECOND
_PARTS = len(PARTS_OF_DAY)
_STARTS = np.array(list(PARTS_OF_DAY.values()))
_PART_AT = (_STARTS.searchsorted(np.arange(7 * 24) % 24, "right") - 1) % _PARTS  # by hour of week
_ANOTHER_DAY = 12  # hours: more than any part of a day lasts, and less than until it comes again


class Routines:
    """For a batch, whose listed `rows` are (B, k). So is each result, unless it says otherwise."""

    def __init__(
        self, catalogue: Catalogue, requests: Sequence[RecommendInput], rows: Ints
    ) -> None:
        self._catalogue, self._requests, self._rows = catalogue, requests, rows
        past = HistoryBatch.of([q.history for q in requests], [q.time for q in requests])
        self._times, self._own_rows = past.times, past.own_rows
        # Each own place of the batch has a cell. One more takes padding, and a last stays empty.
        size = past.own_rows.size
        self._cell_count, self._starts = size + 2, np.arange(0, size, size // len(rows))[:, None]
        self._visited = np.where(past.times[:, 1:] > 0, past.slots[:, 1:] + self._starts, size)
        is_it = past.own_rows[:, None] == rows[..., None]
        self.is_own: Bools = is_it.any(2)
        self._listed = np.where(self.is_own, is_it.argmax(2) + self._starts, size + 1)
        self.visits = self._counted(self._visited)

    def are_familiar(self) -> Bools:
        """By main category. A place that has been hidden since says nothing, not even by that."""
        catalogue, own_rows = self._catalogue, self._own_rows
        theirs = catalogue.categories.take(own_rows) * catalogue.shown.take(own_rows)
        categories = catalogue.categories.take(self._rows)
        are_familiar: Bools = (theirs[:, None] == categories[..., None]).any(2) & (categories > 0)
        return are_familiar

    def habits(self) -> tuple[Ints, Bools]:
        """(B) the place that each user has just been to, or 0; and what often follows it."""
        last, cells = self._own_rows[:, 0], self._visited
        gaps = self._times[:, :-1] - self._times[:, 1:]  # to the next visit, or to the request
        is_soon = (gaps >= 0) & (gaps <= _MOVE)
        left = last * (is_soon[:, 0] & self._catalogue.shown.take(last))
        is_move = (cells[:, 1:] == self._starts) & is_soon[:, 1:] & (gaps[:, 1:] > 0)
        moves = self._counted(cells[:, :-1][is_move])
        is_often = (moves >= _OFTEN) & (moves * _HABIT_SHARE >= self.visits)
        return left, is_often & (left[:, None] > 0) & (left[:, None] != self._rows)

    def usual_parts(self) -> tuple[Ints, Bools]:
        """A part of the day in which they often come, or else -1; and whether they mostly do.

        It is the part that is asked about or, for "where next", one that is still to come.
        """
        cells, times, zones = self._visited, self._times[:, 1:], self._catalogue.zones
        if self.visits.max() < _OFTEN:
            return np.full(self._rows.shape, -1), self.is_own
        parts = self._parts(zones.take(self._own_rows).take(cells, mode="clip"), times)
        counts = np.bincount((cells * _PARTS + parts).ravel(), None, self._cell_count * _PARTS)
        asked = self._parts(zones.take(self._rows), self._times[:, :1])
        commonest = counts.reshape(-1, _PARTS).take(self._listed, axis=0).argmax(2)
        is_to_come = (commonest > asked) | (commonest == (asked + 1) % _PARTS)
        is_to_come &= np.array([[not q.timed] for q in self._requests])
        is_often = _PART_SHARE * counts.take(self._listed * _PARTS + asked) >= self.visits
        usual = np.where(is_often, asked, commonest)
        is_mostly = 2 * counts.take(self._listed * _PARTS + usual) > self.visits
        is_usual = (is_often | (is_to_come & is_mostly)) & self.is_own

        wanted = np.full(self._cell_count, -1)
        wanted[self._listed[is_usual]] = usual[is_usual]
        is_then = wanted.take(cells) == parts
        hours = np.sort(cells[is_then] << 32 | times[is_then] // clock.HOUR)
        days = self._counted(hours[np.diff(hours, prepend=0) > _ANOTHER_DAY] >> 32)
        return np.where(days >= _OFTEN, usual, -1), is_mostly

    def _counted(self, cells: Ints) -> Ints:
        counts: Ints = np.bincount(cells.ravel(), None, self._cell_count).take(self._listed)
        return counts

    def _parts(self, zones: Ints, times: Ints) -> Ints:
        hours = self._catalogue.time_zones.hour_of_week(zones, times)
        parts: Ints = _PART_AT.take(hours.astype(np.intp))
        return parts
