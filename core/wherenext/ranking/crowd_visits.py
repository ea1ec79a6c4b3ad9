"""Places' samples of users, joined by person: who was at a place, and where a person has been."""

import numpy as np

from wherenext.common.arrays import Array
from wherenext.domain.distinct_users import NO_ONE, TIMES, Sample

# One person at one place. `seconds` are as in a Sample.
VISIT = np.dtype([("row", "<u4"), ("seconds", "<u4", TIMES)])


class Visits:
    def __init__(self) -> None:
        self.samples: dict[int, Sample] = {}  # by row
        self._packed: dict[int, bytes] = {}  # by member: their VISITs, in no order

    def packed(self, member: int) -> bytes:
        return self._packed.get(member, b"")

    def of(self, member: int) -> Array:
        return np.frombuffer(self.packed(member), VISIT)

    def put(self, row: int, sample: Sample) -> list[int]:
        """Returns the members whose visits have changed. An event changes one or two."""
        before = self.samples.pop(row, NO_ONE)
        if len(sample.members):
            self.samples[row] = sample
        gone, added = before.members[_differ(before, sample)].tolist(), _differ(sample, before)
        for member in gone:
            visits = self.of(member)
            if len(visits) > 1:
                self._packed[member] = visits[visits["row"] != row].tobytes()
            else:
                del self._packed[member]
        members = sample.members[added].tolist()
        new = np.empty(len(members), VISIT)
        new["row"], new["seconds"] = row, sample.seconds[added]
        packed, size = new.tobytes(), VISIT.itemsize
        for index, member in enumerate(members):
            self._packed[member] = self.packed(member) + packed[index * size : (index + 1) * size]
        return list({*gone, *members})


def _differ(sample: Sample, other: Sample) -> Array:
    """Marks the members of `sample` that `other` lacks, or has with other times."""
    if not len(other.members):
        return np.ones(len(sample.members), bool)
    found = other.members[:-1].searchsorted(sample.members)
    has_other_times = (other.seconds[found] != sample.seconds).any(1)
    differs: Array = (other.members[found] != sample.members) | has_other_times
    return differs
