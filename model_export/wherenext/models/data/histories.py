"""A user's past as it stood before any one of their events."""

import numpy as np

from wherenext.common.arrays import Bools, Ints
from wherenext.domain.window import REMEMBERED, WINDOW_SIZE
from wherenext.models.data.timeline import Timeline
from wherenext.ranking.history import History


class HistoryIndex:
    def __init__(self, timeline: Timeline, rows: Ints, counted: Bools | None = None) -> None:
        """A history has only the events that are `counted`; by default, all."""
        counted = np.ones(len(rows), bool) if counted is None else counted
        self._ends, self._earlier = counted.cumsum() - counted, timeline.count_earlier(counted)
        self._slot_of_row = np.zeros(rows.max() + 1, np.uint8)
        users = timeline.users[counted]
        self._times, self._rows = timeline.times[counted], rows[counted]
        # For each event, the index of that user's next one with that row, or past the end.
        order = np.lexsort((self._rows, users))
        returns = (np.diff(users[order]) == 0) & (np.diff(self._rows[order]) == 0)
        self._next = np.full(len(order), len(order))
        self._next[order[:-1][returns]] = order[1:][returns]

    def before(self, label: int) -> History:
        """What `History.of_window` gives for a window of the events before the label."""
        end = int(self._ends[label])
        first = end - int(self._earlier[label])
        oldest = max(first, end - WINDOW_SIZE)
        reach = 4 * WINDOW_SIZE
        while True:  # looks back no further than it must, so long histories stay linear
            start = max(first, end - reach)
            latest = np.flatnonzero(self._next[start:end] >= end)[::-1] + start
            if start == first or len(latest) >= REMEMBERED:
                break
            reach *= 4
        latest = latest[: max(REMEMBERED, np.count_nonzero(latest >= oldest))]
        rows = self._rows[latest]
        self._slot_of_row[rows] = np.arange(len(rows))
        slots = self._slot_of_row[self._rows[oldest:end][::-1]]
        return History(rows, self._times[latest], slots, self._times[oldest:end][::-1])
