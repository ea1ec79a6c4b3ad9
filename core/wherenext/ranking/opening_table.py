"""Whether places are open, for arrays of them. Hours are parsed as places load, never in a call."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from wherenext.common.arrays import Array, Ints
from wherenext.domain.day_slots import with_room
from wherenext.domain.opening_hours import Schedule, Terms, schedule_of
from wherenext.v1.resources_pb2 import Place

UNKNOWN, OPEN, CLOSED, VARIES = range(4)  # VARIES: with the date, or within the half hour
IS_OPEN = (None, True, False)  # by state

_SLOT_MINUTES, _DAY_SLOTS = 30, 48
_WEEK_MINUTES = 7 * _DAY_SLOTS * _SLOT_MINUTES
_EPOCH = datetime(1970, 1, 1)
_WEEKDAYS = [_EPOCH + timedelta(days) for days in range(7)]


@dataclass(slots=True)
class _Entry:
    terms: Terms
    schedule: Schedule | None  # kept only where its week does not say everything
    places: int = 0
    last_asked: tuple[int, int] = (-1, UNKNOWN)  # a local minute, and the state then


class OpeningTable:
    """A line for each distinct schedule, with its state in each half hour of the week.

    Line 0 is for unknown hours. Minutes count from 1970 by the local clock.
    """

    def __init__(self) -> None:
        self._weeks = np.zeros((1, 7 * _DAY_SLOTS), np.uint8)
        self._lines: dict[Terms, int] = {}
        self._entries: dict[int, _Entry] = {}
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self._entries)

    def hold(self, place: Place) -> int:
        """The line of its hours, which lasts until each `hold` of it has had a `release`."""
        if not place.opening_hours:
            return 0
        if (terms := Terms.of(place)) not in self._lines:
            if (schedule := schedule_of(terms)) is None:
                return 0
            line = self._lines[terms] = self._free.pop() if self._free else len(self) + 1
            self._weeks = with_room(self._weeks, line)
            self._weeks[line] = week = _week_of(schedule)
            self._entries[line] = _Entry(terms, schedule if VARIES in week else None)
        self._entries[line := self._lines[terms]].places += 1
        return line

    def release(self, line: int) -> None:
        if entry := self._entries.get(line):
            entry.places -= 1
            if not entry.places:
                del self._entries[line], self._lines[entry.terms]
                self._free.append(line)

    def weekly_states(self, lines: Ints, minutes: Ints) -> Array:
        """Cheap enough for every candidate, but some are VARIES."""
        slots = minutes % _WEEK_MINUTES // _SLOT_MINUTES
        return self._weeks.take(lines * self._weeks.shape[1] + slots)

    def states(self, lines: Ints, minutes: Ints) -> Array:
        """None is VARIES. Each that would be costs a few microseconds. The shapes must be equal."""
        states = self.weekly_states(lines, minutes)
        if (varies := states == VARIES).any():
            # A week is added, since local minutes can be negative in 1970.
            questions = lines[varies].astype(np.int64) << 32 | minutes[varies] + _WEEK_MINUTES
            distinct, which = np.unique(questions, return_inverse=True)
            asked = (distinct >> 32).tolist(), (distinct % 2**32 - _WEEK_MINUTES).tolist()
            states[varies] = np.array(list(map(self._ask, *asked)))[which]
        return states

    def _ask(self, line: int, minute: int) -> int:
        entry = self._entries[line]
        if entry.schedule and entry.last_asked[0] != minute:
            entry.last_asked = minute, _state(entry.schedule, _EPOCH + timedelta(minutes=minute))
        return entry.last_asked[1]


def _state(schedule: Schedule, local: datetime) -> int:
    return IS_OPEN.index(schedule.is_open(local))


def _week_of(schedule: Schedule) -> Array:
    week = np.full((7, _DAY_SLOTS), VARIES, np.uint8)
    for minute in schedule.weekly_changes:
        slot, is_within = divmod(minute, _SLOT_MINUTES)
        since = timedelta(minutes=minute)
        week[:, slot:] = [[_state(schedule, day + since)] for day in _WEEKDAYS]
        if is_within:
            week[:, slot] = VARIES
    return week.ravel()
