"""A window in the rows of a table of places or phrases, which is how models read it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Array, Bools, Ints
from wherenext.v1.state_pb2 import StoredWindow


class History(NamedTuple):
    """A user's past, newest first."""

    rows: Ints  # distinct places or phrases: the window's, then remembered ones
    latest: Ints  # the time of the latest event with each
    slots: Ints  # each event's index in `rows`
    times: Ints  # each event's time

    @classmethod
    def of_window(cls, window: StoredWindow, rows: list[int], until: int | None) -> Self:
        """`rows` are the subjects'. Leaves out events after `until`, and those whose row is 0."""
        history = cls(
            np.array(rows, np.int64),
            np.frombuffer(window.subject_times, "<i8"),
            np.frombuffer(window.slots, np.uint8),
            np.frombuffer(window.times, "<i8"),
        )
        if until is not None and rows and history.latest[0] > until:
            history = history._before(until)
        return history._tidied() if 0 in rows or len(set(rows)) < len(rows) else history

    def _tidied(self) -> Self:
        """Two spellings of one query share a row, and so become one."""
        _, firsts, which = np.unique(self.rows, return_index=True, return_inverse=True)
        kept = (firsts[which] == np.arange(len(which))) & (self.rows > 0)
        slots = firsts[which][self.slots]
        return self._replace(slots=slots)._keeping(kept[slots], kept)

    def _before(self, until: int) -> Self:
        return self._keeping(self.times <= until, self.latest <= until)

    def _keeping(self, visits: Bools, subjects: Bools) -> Self:
        slots, times = self.slots[visits], self.times[visits]
        visited, first = np.unique(slots, return_index=True)
        latest = self.latest.copy()
        latest[visited] = times[first]
        remembered = np.setdiff1d(np.flatnonzero(subjects), visited)
        order = np.concatenate([visited[first.argsort()], remembered])
        renumbered = np.zeros(len(self.rows), np.uint8)
        renumbered[order] = np.arange(len(order))
        return type(self)(self.rows[order], latest[order], renumbered[slots], times)


class HistoryBatch(NamedTuple):
    """Histories side by side, padded on the right with 0.

    Column 0 of `times` and `slots` is the request, so that one lookup of local hours and
    weather serves it and the events.
    """

    times: Ints  # (B, 1 + N)
    slots: Ints  # (B, 1 + N)
    own_rows: Ints  # (B, S)
    latest: Ints  # (B, S)

    @classmethod
    def of(cls, histories: Sequence[History], asked: Sequence[int]) -> Self:
        max_events = max(1, *(len(history.times) for history in histories))
        max_own = max(1, *(len(history.rows) for history in histories))
        times, slots = np.zeros((2, len(histories), 1 + max_events), np.int64)
        own_rows, latest = np.zeros((2, len(histories), max_own), np.int64)
        times[:, 0] = asked
        for index, history in enumerate(histories):
            end, own = len(history.times) + 1, len(history.rows)
            times[index, 1:end], slots[index, 1:end] = history.times, history.slots
            own_rows[index, :own], latest[index, :own] = history.rows, history.latest
        return cls(times, slots, own_rows, latest)

    def inputs(self, local_hours: Array) -> dict[str, Array]:
        """The fields that both tasks' contexts have. `local_hours` is shaped like `times`."""
        times, newest = self.times, self.times[:, 1:2]
        return {
            "hour": local_hours[:, 0].copy(),
            "idle": _hours(np.maximum(times[:, 0] - newest[:, 0], 0)),
            "visit_real": times[:, 1:] > 0,
            "visit_slot": self.slots[:, 1:].copy(),
            "visit_age": _hours(newest - times[:, 1:]),
            "visit_hour": local_hours[:, 1:].copy(),
            "own_row": self.own_rows,
            "own_age": _hours(newest - self.latest),
        }


def _hours(micros: Ints) -> Array:
    return (micros / clock.HOUR).astype(np.float32)
