"""A user's past as it stood before any one of their events."""

import numpy as np

from wherenext.common.arrays import Ints
from wherenext.domain.window import REMEMBERED, WINDOW_SIZE
from wherenext.models.data.timeline import Timeline
from wherenext.ranking.history import History


class HistoryIndex:
    def __init__(self, timeline: Timeline, rows: Ints) -> None:
        self._earlier, self._times, self._rows = timeline.earlier, timeline.times, rows
        self._slot_of_row = np.zeros(rows.max() + 1, np.uint8)
        # For each event, the index of that user's next one with that row, or past the end.
        order = np.lexsort((rows, timeline.users))
        returns = ~timeline.first_by_user(rows)[order[1:]]
        self._next = np.full(len(order), len(order))
        self._next[order[:-1][returns]] = order[1:][returns]

    def before(self, label: int) -> History:
        """What `History.of_window` gives for a window of the events before the label."""
        first = label - int(self._earlier[label])
        oldest = max(first, label - WINDOW_SIZE)
        reach = 4 * WINDOW_SIZE
        while True:  # looks back no further than it must, so long histories stay linear
            start = max(first, label - reach)
            latest = np.flatnonzero(self._next[start:label] >= label)[::-1] + start
            if start == first or len(latest) >= REMEMBERED:
                break
            reach *= 4
        latest = latest[: max(REMEMBERED, np.count_nonzero(latest >= oldest))]
        rows = self._rows[latest]
        self._slot_of_row[rows] = np.arange(len(rows))
        slots = self._slot_of_row[self._rows[oldest:label][::-1]]
        return History(rows, self._times[latest], slots, self._times[oldest:label][::-1])
