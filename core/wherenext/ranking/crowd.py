"""Who has been to each place and when, as far as the places' samples of users tell."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from wherenext.common.arrays import Ints
from wherenext.domain.distinct_users import NO_ONE, Sample, sample_of_union
from wherenext.v1.state_pb2 import StoredPlace

MOVE_SECONDS = 6 * 3600  # a visit follows another if it comes within this time


class Crowd:
    def __init__(self) -> None:
        # By row. `interested` have viewed or saved the place, or asked for directions to it.
        self.verified: dict[int, Sample] = {}
        self.unverified: dict[int, Sample] = {}
        self.interested: dict[int, Sample] = {}
        self._visits_of: dict[int, dict[int, list[int]]] = defaultdict(dict)  # verified, by member

    def put_stored(self, row: int, group: Sequence[StoredPlace]) -> None:
        """`group` is a place with its duplicates."""
        self.put(
            row,
            sample_of_union([each.crowd for each in group]),
            sample_of_union([each.unverified_crowd for each in group]),
            sample_of_union([each.interest_crowd for each in group]),
        )

    def put(self, row: int, verified: Sample, unverified: Sample, interested: Sample) -> None:
        for member in self.verified.get(row, NO_ONE).members.tolist():
            del self._visits_of[member][row]
        for member, seconds in zip(
            verified.members.tolist(), verified.seconds.tolist(), strict=True
        ):
            self._visits_of[member][row] = list(filter(None, seconds))
        tables = self.verified, self.unverified, self.interested
        for table, sample in zip(tables, (verified, unverified, interested), strict=True):
            table.pop(row, None)
            if len(sample.members):
                table[row] = sample

    def went_next(self, row: int) -> tuple[Ints, Ints]:
        """Other places, and at least how many verified people went on to each from this one."""
        people: Counter[int] = Counter()
        for member in self.verified.get(row, NO_ONE).members.tolist():
            visits = self._visits_of[member]
            people.update(
                other
                for other, seconds in visits.items()
                if other != row
                and any(0 < then - left <= MOVE_SECONDS for then in seconds for left in visits[row])
            )
        return np.array(list(people), np.int64), np.array(list(people.values()), np.int64)

    def recent_visitors(self, row: int, since: int, until: int) -> int:
        """At least how many verified people came between those seconds."""
        seconds = self.verified.get(row, NO_ONE).seconds
        return int(((seconds > max(since, 0)) & (seconds <= until)).any(1).sum())
