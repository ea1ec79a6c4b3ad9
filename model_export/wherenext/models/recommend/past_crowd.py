"""The crowd as serving would have known it at any past moment."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Bools, Ints
from wherenext.datasets.dataset import Dataset
from wherenext.domain import distinct_users
from wherenext.domain.distinct_users import Sample, sample_of_union
from wherenext.domain.kinds import CHECK_INS, INTERACTIONS
from wherenext.models.data.check_ins import at_listed_places
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.crowd_summaries import PlaceSummaries, summarise_places
from wherenext.ranking.crowd_tables import SUMMARISED_AT_ONCE, CrowdTables
from wherenext.v1.state_pb2 import StoredCrowd

_SKETCHES = "crowd", "unverified_crowd", "interest_crowd"  # as `Crowd.put` takes them
_INTEREST = _SKETCHES.index("interest_crowd")
# Only the newest events each get a moment of their own, which bounds time and memory.
_EXACT_EVENTS, _OLDER_MOMENTS = 250_000, 16
_MOMENT_BITS = 24  # a key is a row, and then the moment from which its line holds


class CrowdEvents(NamedTuple):
    """Oldest first."""

    times: Ints
    rows: Ints
    members: Ints
    sketches: Ints  # which of its place's each one goes into

    @classmethod
    def of(cls, dataset: Dataset, catalogue: Catalogue, ends: Mapping[str, int]) -> "CrowdEvents":
        """All that the store would count, but for a user's events from their time in `ends` on."""
        lines: list[tuple[int, int, int, int]] = []
        for kind in (CHECK_INS, INTERACTIONS):
            for user_id, events in at_listed_places(dataset, kind, catalogue).items():
                member = distinct_users.member_of(dataset.hash_of(user_id))
                end = ends.get(user_id, clock.END_OF_TIME)
                for time, subject, *_ in events:
                    if time < end and (sketch := kind.subject.crowd(subject)):
                        row = catalogue.row_of(kind.subject.item_id(subject))
                        lines.append((time, row, member, _SKETCHES.index(sketch)))
        table = np.array(lines, np.int64).reshape(-1, len(cls._fields))
        return cls(*table[table[:, 0].argsort()].T.copy())

    def where(self, which: Bools | slice) -> "CrowdEvents":
        return CrowdEvents(*(column[which] for column in self))

    def grouped(self, keys: Ints) -> dict[int, dict[int, list[int]]]:
        """Their seconds, by key and then by member."""
        groups: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        columns = keys, self.members, self.times // clock.SECOND
        for key, member, second in zip(*(column.tolist() for column in columns), strict=True):
            groups[key][member].append(second)
        return groups


class CrowdFeed:
    """Puts the events before a given time into a catalogue's crowd, and takes later ones out.

    Models do not read that, since a batch has requests of many times. They get RecordedTables.
    """

    def __init__(self, catalogue: Catalogue, events: CrowdEvents) -> None:
        self._crowd, self._events = catalogue.crowd, events
        self._crowd.make_tables = partial(RecordedTables, events)
        self._sketches: dict[int, StoredCrowd] = defaultdict(StoredCrowd)
        self._count = 0
        # Each evaluation starts at about the same time, so the way back to there is kept.
        self._marked_count = 0
        self._at_mark: dict[int, bytes] = {}  # the sketches that have changed since

    def move_to(self, until: int) -> None:
        count, changed = int(self._events.times.searchsorted(until)), set[int]()
        if count < self._marked_count:
            self._marked_count, self._at_mark = 0, dict.fromkeys(self._sketches, b"")
        if count < self._count:
            for key, saved in self._at_mark.items():
                self._sketches[key].ParseFromString(saved)
            changed.update(self._at_mark)
            self._count, self._at_mark = self._marked_count, {}
        events = self._events.where(slice(self._count, count))
        for key, added in events.grouped(events.rows * len(_SKETCHES) + events.sketches).items():
            self._at_mark.setdefault(key, self._sketches[key].SerializeToString())
            distinct_users.update(self._sketches[key], added)
            changed.add(key)
        if not self._count:
            self._marked_count, self._at_mark = count, {}
        self._count = count
        for row in {key // len(_SKETCHES) for key in changed}:
            keys = range(row * len(_SKETCHES), (row + 1) * len(_SKETCHES))
            self._crowd.put(row, *(sample_of_union([self._sketches[key]]) for key in keys))


class RecordedTables(CrowdTables):
    """Every summary that LiveTables would have held. A moment is a count of steps of the stream."""

    def __init__(self, events: CrowdEvents, catalogue: Catalogue, with_interest: bool) -> None:
        events = events.where((events.sketches != _INTEREST) | with_interest)
        ends = _step_ends(events.times)
        self._times = events.times[ends - 1]
        keys, pieces = [0], [PlaceSummaries.zeros(1)]
        for samples in _changes(events, ends):
            zones = catalogue.zones[np.array(list(samples), np.int64) >> _MOMENT_BITS]
            pieces.append(summarise_places(list(samples.values()), zones, catalogue.time_zones))
            keys += samples
        order = np.argsort(keys)
        self._keys = np.array(keys)[order]
        self.places = PlaceSummaries(*(np.concatenate(c)[order] for c in zip(*pieces, strict=True)))
        self._newest = np.zeros(len(ends) + 1, np.int64)
        np.maximum.at(self._newest, self._keys % 2**_MOMENT_BITS, self.places.latest)
        np.maximum.accumulate(self._newest, out=self._newest)

    def moments(self, times: Sequence[int]) -> tuple[Ints, Ints]:
        moments = self._times.searchsorted(times)
        return moments, self._newest[moments]

    def place_lines(self, rows: Ints, moments: Ints) -> Ints:
        if len(rows) > 1:
            return self._lines(rows, moments[:, None])
        # A search is much faster when what it looks for is in order.
        order = moments.argsort()
        return self._lines(rows.T, moments[order]).T[order.argsort()]

    def _lines(self, rows: Ints, moments: Ints) -> Ints:
        """The latest line of each row by that moment, or else the empty line 0."""
        least = rows.astype(np.int64) << _MOMENT_BITS
        lines = self._keys.searchsorted(least + moments, "right") - 1
        return lines * (self._keys[lines] >= least)


def _step_ends(times: Ints) -> Ints:
    """How many events there have been after each step. Those of one time go together."""
    older = max(len(times) - _EXACT_EVENTS, 0)
    lasts = np.append(np.linspace(0, older, _OLDER_MOMENTS), np.arange(older, len(times)))
    return np.unique(times.searchsorted(times[lasts[lasts < len(times)].astype(int)], "right"))


def _changes(events: CrowdEvents, ends: Ints) -> Iterator[dict[int, Sample]]:
    """The samples that the steps leave changed, by key. In pieces."""
    sketches: dict[int, StoredCrowd] = defaultdict(StoredCrowd)
    samples = {}
    for moment, (start, end) in enumerate(pairwise([0, *ends.tolist()]), 1):
        step = events.where(slice(start, end))
        for row, added in step.grouped(step.rows).items():
            distinct_users.update(sketches[row], added)
            samples[row << _MOMENT_BITS | moment] = sample_of_union([sketches[row]])
        if len(samples) >= SUMMARISED_AT_ONCE or end == ends[-1]:
            yield samples
            samples = {}
