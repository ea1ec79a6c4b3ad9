"""What a user's own check-ins say about their places.

Only a few places of each user are asked about, so searching a string beats arithmetic on arrays.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Ints
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.crowd import MOVE_SECONDS
from wherenext.ranking.recommend.reason_codes import PARTS_OF_DAY, Fact, Reason
from wherenext.ranking.recommend.request import RecommendInput

_OFTEN = 3  # times, or days
_HABIT_SHARE, _PART_SHARE = 4, 3  # often is also one in so many of a place's visits, at least
_MOVE = MOVE_SECONDS * clock.SECOND
_ANOTHER_DAY = 12 * clock.HOUR  # more than a part of the day lasts, and less than until its return

_PARTS = len(PARTS_OF_DAY)
_STARTS = np.array(list(PARTS_OF_DAY.values()))
_PART_AT = (_STARTS.searchsorted(np.arange(7 * 24) % 24, "right") - 1) % _PARTS  # by hour of week
# By part: the later ones of its day or, at night, the morning.
_TO_COME = [range(part + 1, _PARTS) or range(1) for part in range(_PARTS)]
_VISITED: Reason = (Fact.VISITED,)


class Routine:
    """One user's. A place's slot is its index in their history."""

    def __init__(
        self, catalogue: Catalogue, request: RecommendInput, stamps: str, part: int
    ) -> None:
        """`stamps` has a character for each visit: its slot and its part of the day."""
        history = request.history
        self._rows, self._slots = history.rows.tolist(), history.slots.tobytes()
        self._times, self._stamps, self._part = history.times, stamps, part
        self._to_come = () if request.timed else _TO_COME[part]
        # The place that they have just been to, if a reason may name it.
        self.left, self.left_name = 0, ""
        is_recent = self._slots and 0 <= request.time - history.times.item(0) <= _MOVE
        if is_recent and catalogue.shown[last := self._rows[0]]:
            self.left, self.left_name = last, catalogue.places[last].name

    def reason(self, row: int) -> Reason | None:
        """None for a place that is not theirs."""
        if row not in self._rows:
            return None
        visits = self._slots.count(slot := self._rows.index(row))
        if visits < 2:
            return _VISITED
        if visits >= _OFTEN:
            if self.left_name and slot and self._follows(slot, visits):
                return Fact.HABIT, self.left_name
            if reason := self._usual_time(slot, visits):
                return reason
        return Fact.VISITS, visits

    def _follows(self, slot: int, visits: int) -> bool:
        move, needed = bytes([slot, 0]), max(_OFTEN, visits / _HABIT_SHARE)
        if self._slots.count(move) < needed:
            return False
        time, moves, at = self._times.item, 0, -1
        while (at := self._slots.find(move, at + 1)) >= 0:
            moves += 0 < time(at) - time(at + 1) <= _MOVE
        return moves >= needed

    def _usual_time(self, slot: int, visits: int) -> Reason | None:
        count, first = self._stamps.count, slot * _PARTS
        then = count(stamp := chr(first + self._part))
        if then * _PART_SHARE >= visits and self._is_on_enough_days(stamp):
            return Fact.USUAL_TIME if 2 * then > visits else Fact.FREQUENT_TIME, self._part
        for part in self._to_come:
            if 2 * count(stamp := chr(first + part)) > visits and self._is_on_enough_days(stamp):
                return Fact.USUAL_TIME, part
        return None

    def _is_on_enough_days(self, stamp: str) -> bool:
        days, later, at = 0, clock.END_OF_TIME, -1
        while days < _OFTEN and (at := self._stamps.find(stamp, at + 1)) >= 0:
            time = self._times.item(at)
            days, later = days + (later - time > _ANOTHER_DAY), time
        return days == _OFTEN


def routines(
    catalogue: Catalogue, requests: Sequence[RecommendInput], near: Ints
) -> Iterator[Routine]:
    """Each request's own hour is that at its row of `near`."""
    histories, count = [request.history for request in requests], len(requests)
    rows = np.concatenate([near, *(each.rows.take(each.slots) for each in histories)])
    times = np.concatenate([[q.time for q in requests], *(each.times for each in histories)])
    hours = catalogue.time_zones.hour_of_week(catalogue.zones.take(rows), times)
    parts = _PART_AT.take(hours.astype(np.intp))
    slots = np.concatenate([each.slots for each in histories], dtype=np.intp)
    stamps, start = (slots * _PARTS + parts[count:]).astype("<u2").tobytes().decode("utf-16-le"), 0
    for request, part in zip(requests, parts[:count].tolist(), strict=True):
        end = start + len(request.history.slots)
        yield Routine(catalogue, request, stamps[start:end], part)
        start = end
