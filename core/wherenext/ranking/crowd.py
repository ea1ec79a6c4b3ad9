"""Who has been to each place and when, as far as the places' samples of users tell."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from cachetools import LRUCache

from wherenext.common.arrays import Array, Ints
from wherenext.domain.distinct_users import NO_ONE, Sample, sample_of_union, union
from wherenext.ranking.crowd_visits import VISIT, Visits
from wherenext.v1.state_pb2 import StoredPlace

MOVE_SECONDS = 6 * 3600  # a visit follows another if it comes within this time
_CACHED_PLACES = 20_000


class Crowd:
    def __init__(self) -> None:
        self._visits = Visits()  # the verified ones
        # By row. `interested` have viewed or saved the place, or asked for directions to it.
        self.verified = self._visits.samples
        self.unverified: dict[int, Sample] = {}
        self.interested: dict[int, Sample] = {}
        # What models read: see crowd_tables. Training makes its own, which hold the past as well.
        self.tables: dict[bool, Any] = {}
        self.make_tables: Callable[..., Any] | None = None
        self.revision = 0
        self._revisions: dict[int, int] = {}  # by row, in the order of their latest changes
        self._went_next: LRUCache[int, tuple[Ints, Ints]] = LRUCache(_CACHED_PLACES)

    def put_stored(self, row: int, group: Sequence[StoredPlace]) -> None:
        """`group` is a place with its duplicates."""
        self.put(
            row,
            sample_of_union([each.crowd for each in group]),
            sample_of_union([each.unverified_crowd for each in group]),
            sample_of_union([each.interest_crowd for each in group]),
        )

    def put(self, row: int, verified: Sample, unverified: Sample, interested: Sample) -> None:
        is_empty = not any(len(each.members) for each in (verified, unverified, interested))
        if is_empty and row not in self._revisions:
            return
        self._revisions.pop(row, None)
        self._revisions[row] = self.revision = self.revision + 1
        for table, sample in ((self.unverified, unverified), (self.interested, interested)):
            table.pop(row, None)
            if len(sample.members):
                table[row] = sample
        if (members := self._visits.put(row, verified)) and self._went_next:
            for other in {row, *self._visits_of(members)["row"].tolist()}:
                self._went_next.pop(other, None)

    def changed_since(self, revision: int) -> list[int]:
        """The rows whose samples were put after that revision."""
        newest_first = reversed(self._revisions.items())
        return [row for row, _ in takewhile(lambda pair: pair[1] > revision, newest_first)]

    def everyone_at(self, row: int, with_interest: bool) -> Sample:
        tables = (self.verified, self.unverified, self.interested)[: 2 + with_interest]
        return union([table[row] for table in tables if row in table])

    def went_next(self, row: int) -> tuple[Ints, Ints]:
        """Other places, and at least how many verified people went on to each from this one."""
        if (found := self._went_next.get(row)) is None:
            found = self._went_next[row] = self._count_moves(row)
        return found

    def recent_visitors(self, row: int, since: int, until: int) -> int:
        """At least how many verified people came between those seconds."""
        seconds = self.verified.get(row, NO_ONE).seconds
        return int(((seconds > max(since, 0)) & (seconds <= until)).any(1).sum())

    def _count_moves(self, row: int) -> tuple[Ints, Ints]:
        members, seconds, _ = self.verified.get(row, NO_ONE)
        counts = [len(self._visits.packed(each)) // VISIT.itemsize for each in members.tolist()]
        visits = self._visits_of(members.tolist())
        arrived, left = visits["seconds"].T.copy(), seconds.T.repeat(counts, axis=1)
        # The subtraction wraps around, so an earlier visit counts as a very late one.
        follows = (arrived[:, None] - left - np.uint32(1) < MOVE_SECONDS).any((0, 1))
        rows = visits["row"][follows & (visits["row"] != row)].astype(np.int64)
        return np.unique(rows, return_counts=True)

    def _visits_of(self, members: list[int]) -> Array:
        return np.frombuffer(b"".join(map(self._visits.packed, members)), VISIT)
