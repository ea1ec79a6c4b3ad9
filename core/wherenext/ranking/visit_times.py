"""When places are in use, by the times of their visits. It stands in for unknown opening hours."""

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Bools, Ints
from wherenext.common.clock import Zones
from wherenext.domain.day_slots import with_room
from wherenext.domain.distinct_users import NO_ONE, TIMES
from wherenext.ranking.crowd import Crowd
from wherenext.ranking.place_types import USUAL_HOURS

# These were chosen on NYC's and Charlotte's validation labels. Rates are relative to an even day.
_TYPE_WEIGHT = 10  # in visits
_QUIET_RATE = 0.1
_STRAY = 1  # taken off each hour, so that two odd visits do not open a shop at night

_BUSY_FROM, _MISSED, _LEAST_SILENCE = 20, 30, 14 * 86_400  # people, visits, seconds
_USUAL_RATES = USUAL_HOURS / USUAL_HOURS.mean(1, keepdims=True)
_BITS = 1 << np.arange(24, dtype=np.int32)
_USUALLY_QUIET = ((_USUAL_RATES < _QUIET_RATE) @ _BITS).astype(np.int32)
_READ_AT_ONCE = 4096


class VisitTimes:
    """Hours are local. `follow` must have been called since the catalogue last grew."""

    def __init__(self, crowd: Crowd, time_zones: Zones) -> None:
        self._crowd, self._time_zones, self._revision = crowd, time_zones, 0
        # By row. A bit for each hour in which its visits overrule what is usual for its type.
        self._unusual = np.zeros(1, np.int32)
        # By row, in seconds; 0 unless it is busy. After `_overdue`, its silence is no chance.
        self._latest, self._overdue = np.zeros((2, 1), np.uint32)
        self._present = self._changes_left = 0

    def follow(self, zones: Ints, types: Ints) -> None:
        """Takes the catalogue's columns."""
        if len(self._unusual) < len(types):
            self._unusual, self._latest, self._overdue = (
                with_room(column, len(types) - 1)
                for column in (self._unusual, self._latest, self._overdue)
            )
        if self._revision == self._crowd.revision:
            return
        changed, self._revision = self._crowd.changed_since(self._revision), self._crowd.revision
        for start in range(0, len(changed), _READ_AT_ONCE):
            rows = np.array(changed[start : start + _READ_AT_ONCE])
            self._read(rows, zones[rows], types[rows])
        self._changes_left -= len(changed)
        if self._changes_left < 0:
            # Not the clock, or after a pause in the stream every place would seem to be over.
            latest = self._latest[self._latest > 0]
            self._present = int(np.median(latest)) if len(latest) else 0
            self._changes_left = len(latest) // 20

    def is_quiet(self, rows: Ints, types: Ints, minutes: Ints) -> Bools:
        """Whether hardly anyone goes there at that time of day, so that it is probably closed."""
        return _has_hour(_USUALLY_QUIET.take(types) ^ self._unusual.take(rows), minutes)

    def is_busy_at_odd_hour(self, rows: Ints, types: Ints, minutes: Ints) -> Bools:
        return _has_hour(_USUALLY_QUIET.take(types) & self._unusual.take(rows), minutes)

    def is_over(self, rows: Ints, times: Ints) -> Bools:
        """Whether a place was busy, and by its line's time (B) has long had no one: an event."""
        overdue = self._overdue.take(rows)
        return (overdue > 0) & (overdue < np.minimum(times // clock.SECOND, self._present)[:, None])

    def _read(self, rows: Ints, zones: Ints, types: Ints) -> None:
        tables = self._crowd.verified, self._crowd.unverified
        samples = [table.get(row, NO_ONE).seconds for row in rows.tolist() for table in tables]
        people = np.array(list(map(len, samples))).reshape(len(rows), -1).sum(1)
        lines = np.arange(len(rows)).repeat(people * TIMES)
        seconds = np.concatenate(samples, axis=None).astype(np.int64)
        lines, seconds = lines[seconds > 0], seconds[seconds > 0]

        hours = self._time_zones.hour_of_week(zones[lines], seconds * clock.SECOND).astype(int) % 24
        visits = np.bincount(lines * 24 + hours, minlength=len(rows) * 24).reshape(-1, 24)
        around = visits / 2 + (visits[:, np.arange(-1, 23)] + visits[:, np.arange(-23, 1)]) / 4
        count = visits.sum(1)
        rates = 24 * np.maximum(around - _STRAY, 0) + _TYPE_WEIGHT * _USUAL_RATES[types]
        is_quiet = rates < _QUIET_RATE * (count[:, None] + _TYPE_WEIGHT)
        self._unusual[rows] = is_quiet @ _BITS ^ _USUALLY_QUIET[types]

        # Its pace is that of the middle half of its visits, and its last two may be strays.
        self._latest[rows] = self._overdue[rows] = 0
        if len(busy := np.flatnonzero(np.minimum(people, count) >= _BUSY_FROM)):
            ordered = np.sort(lines << 32 | seconds) % 2**32
            ends, count = count.cumsum()[busy], count[busy]
            early, late, latest = (ordered[ends - n] for n in (count * 3 // 4, count // 4, 3))
            silence = (late - early) * np.maximum(2 * _MISSED / count, 1) + _LEAST_SILENCE
            self._latest[rows[busy]] = ordered[ends - 1]
            self._overdue[rows[busy]] = np.minimum(latest + silence, 2**32 - 1)


def _has_hour(hours: Ints, minutes: Ints) -> Bools:
    has: Bools = (hours >> minutes // 60 % 24 & 1).astype(bool)
    return has
