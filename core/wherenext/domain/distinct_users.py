"""Counts distinct users in bounded space, whatever the order and however often each is added.

A k-minimum-values sketch: exact up to 256 users, and within about 6% beyond. Every sketch prefers
the same users, so those of two places can be joined to see who went to both.
"""

import struct
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wherenext.common.arrays import Array
from wherenext.v1.state_pb2 import StoredCrowd

CAPACITY = 256
TIMES = 4  # kept for each user: the first, and the latest three
_TIMES = struct.Struct(f"<{TIMES}I")


class Sample(NamedTuple):
    """The users that a sketch holds."""

    members: Array  # (n) ascending
    seconds: Array  # (n, TIMES) of each one's events: ascending, and then 0 for each that it lacks
    scale: float  # the users that each one stands for


NO_ONE = Sample(np.zeros(0, "<u4"), np.zeros((0, TIMES), "<u4"), 1)


def member_of(user_hash: bytes) -> int:
    """What stands for a user in a sketch."""
    return int.from_bytes(user_hash[:4]) or 1


def kept_times(times: Iterable[int]) -> list[int]:
    ordered = sorted(set(times) - {0})
    return ordered if len(ordered) <= TIMES else [ordered[0], *ordered[1 - TIMES :]]


def update(
    sketch: StoredCrowd, added: Mapping[int, Collection[int]], removed: Iterable[int] = ()
) -> None:
    """`added` has the seconds of each member's events, if they are to be kept. The `removed` go
    first, so a member who is in both starts afresh."""
    members, width = array("I", sketch.hashes), _TIMES.size
    times = bytearray(sketch.times or width * len(members))
    for member in removed:
        if member in members[(at := bisect_left(members, member)) : at + 1]:
            del members[at], times[at * width : (at + 1) * width]
    ceiling = sketch.ceiling or 2**32
    for member, seconds in added.items():
        if member < ceiling:
            if member not in members[(at := bisect_left(members, member)) : at + 1]:
                members.insert(at, member)
                times[at * width : at * width] = bytes(width)
            kept = kept_times([*_TIMES.unpack_from(times, at * width), *seconds])
            _TIMES.pack_into(times, at * width, *kept, *[0] * (TIMES - len(kept)))
            if len(members) > CAPACITY:
                sketch.ceiling = ceiling = members.pop()
                del times[-width:]
    sketch.hashes = members.tobytes()
    sketch.times = bytes(times) if any(times) else b""


def size(sketch: StoredCrowd) -> int:
    kept = len(sketch.hashes) // 4
    return round(kept * 2**32 / sketch.ceiling) if sketch.ceiling else kept


def size_of_union(sketches: Sequence[StoredCrowd]) -> int:
    if len(filled := [each for each in sketches if each.hashes]) < 2:
        return size(filled[0]) if filled else 0
    ceiling = min(each.ceiling or 2**32 for each in filled)
    members = np.unique(np.frombuffer(b"".join(each.hashes for each in filled), "<u4"))
    return round(int(np.count_nonzero(members < ceiling)) * 2**32 / ceiling)


def sample_of_union(sketches: Sequence[StoredCrowd]) -> Sample:
    return union([_sample(each) for each in sketches if each.hashes])


def union(samples: Sequence[Sample]) -> Sample:
    """What one sketch of all their events would hold."""
    if len(samples) < 2:
        return samples[0] if samples else NO_ONE
    scale = max(sample.scale for sample in samples)
    members = np.unique(np.concatenate([sample.members for sample in samples]))
    members = members[members < round(2**32 / scale)]
    if len(members) > CAPACITY:
        members, scale = members[:CAPACITY], 2**32 / int(members[CAPACITY])
    seconds = np.zeros((len(members), len(samples), TIMES), "<u4")
    for index, sample in enumerate(samples):
        lines = members.searchsorted(sample.members)
        seconds[lines[lines < len(members)], index] = sample.seconds[lines < len(members)]
    return Sample(members, _kept_of_each(seconds.reshape(-1, len(samples) * TIMES)), scale)


def _kept_of_each(seconds: Array) -> Array:
    """`kept_times` of each line, padded with 0."""
    earlier = np.sort(seconds - np.uint32(1))  # which wraps 0 around to the end
    earlier[:, 1:][earlier[:, 1:] == earlier[:, :-1]] = 2**32 - 1
    ordered = np.sort(earlier) + np.uint32(1)
    dropped = np.maximum(np.count_nonzero(ordered, axis=1) - TIMES, 0)[:, None]
    return np.take_along_axis(ordered, np.arange(TIMES) + dropped * (np.arange(TIMES) > 0), 1)


def _sample(sketch: StoredCrowd) -> Sample:
    members = np.frombuffer(sketch.hashes, "<u4")
    seconds = np.frombuffer(sketch.times or bytes(_TIMES.size * len(members)), "<u4")
    return Sample(members, seconds.reshape(-1, TIMES), 2**32 / (sketch.ceiling or 2**32))
