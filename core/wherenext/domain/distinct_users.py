"""Counts distinct people in bounded space, whatever the order and however often each is added.

A k-minimum-values sketch: exact up to 256 people, and within about 6% beyond.
"""

from collections.abc import Iterable

import numpy as np

from wherenext.v1.state_pb2 import StoredCrowd

MIN_USERS_TO_GO_PUBLIC = 5
_CAPACITY = 256


def person(user_hash: bytes) -> int:
    return int.from_bytes(user_hash[:4]) or 1


def update(crowd: StoredCrowd, came: Iterable[int], erased: Iterable[int] = ()) -> None:
    members = set(np.frombuffer(crowd.hashes, "<u4").tolist())
    ceiling = crowd.ceiling or 2**32
    members.update(member for member in came if member < ceiling)
    ordered = sorted(members.difference(erased))
    if len(ordered) > _CAPACITY:
        crowd.ceiling = ordered[_CAPACITY]
    crowd.hashes = np.array(ordered[:_CAPACITY], "<u4").tobytes()


def size(crowd: StoredCrowd) -> int:
    kept = len(crowd.hashes) // 4
    return round(kept * 2**32 / crowd.ceiling) if crowd.ceiling else kept
