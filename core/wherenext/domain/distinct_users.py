"""Counts distinct users in bounded space, whatever the order and however often each is added.

A k-minimum-values sketch: exact up to 256 users, and within about 6% beyond.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from wherenext.v1.state_pb2 import StoredCrowd

_CAPACITY = 256


def member_of(user_hash: bytes) -> int:
    """What stands for a user in a sketch."""
    return int.from_bytes(user_hash[:4]) or 1


def update(sketch: StoredCrowd, added: Iterable[int], removed: Iterable[int] = ()) -> None:
    members = set(np.frombuffer(sketch.hashes, "<u4").tolist())
    ceiling = sketch.ceiling or 2**32
    members.update(member for member in added if member < ceiling)
    ordered = sorted(members.difference(removed))
    if len(ordered) > _CAPACITY:
        sketch.ceiling = ordered[_CAPACITY]
    sketch.hashes = np.array(ordered[:_CAPACITY], "<u4").tobytes()


def size(sketch: StoredCrowd) -> int:
    kept = len(sketch.hashes) // 4
    return round(kept * 2**32 / sketch.ceiling) if sketch.ceiling else kept


def size_of_union(sketches: Sequence[StoredCrowd]) -> int:
    if len(filled := [each for each in sketches if each.hashes]) < 2:
        return size(filled[0]) if filled else 0
    ceiling = min(each.ceiling or 2**32 for each in filled)
    members = np.unique(np.frombuffer(b"".join(each.hashes for each in filled), "<u4"))
    return round(int(np.count_nonzero(members < ceiling)) * 2**32 / ceiling)
