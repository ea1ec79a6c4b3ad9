"""Where a user was and was heading when they searched, packed so that NumPy reads a window's."""

import math
import struct

import numpy as np

from wherenext.common.arrays import Array
from wherenext.v1.recommender_pb2 import SuggestRequest
from wherenext.v1.resources_pb2 import Location, Query

# A mode's position is stored, so the order is fixed.
TRAVEL_MODES = ("", "driving", "walking", "cycling", "transit")

_PACKED = struct.Struct("<4dB")
SIZE = _PACKED.size
_NOWHERE = _PACKED.pack(*[math.nan] * 4, 0)
_COLUMNS = np.dtype([("position", "<f8", 2), ("destination", "<f8", 2), ("mode", "u1")])


def pack(query: Query | SuggestRequest) -> bytes:
    return _PACKED.pack(
        *_degrees(query.location, query.HasField("location")),
        *_degrees(query.route.destination, query.route.HasField("destination")),
        TRAVEL_MODES.index(query.route.travel_mode.lower()),
    )


def unpack_into(query: Query, packed: bytes) -> None:
    *degrees, mode = _PACKED.unpack(packed)
    for location, (north, east) in (
        (query.location, degrees[:2]),
        (query.route.destination, degrees[2:]),
    ):
        if not math.isnan(north):
            location.latitude, location.longitude = north, east
    if mode:
        query.route.travel_mode = TRAVEL_MODES[mode]


def last(joined: bytes, count: int) -> bytes:
    return joined[len(joined) - count * SIZE :]


def split(joined: bytes) -> list[bytes]:
    return [joined[start : start + SIZE] for start in range(0, len(joined), SIZE)]


def padded(joined: bytes, count: int) -> bytes:
    return joined + _NOWHERE * (count - len(joined) // SIZE)


def columns(joined: bytes) -> Array:
    return np.frombuffer(joined, _COLUMNS)


def _degrees(location: Location, is_set: bool) -> tuple[float, float]:
    return (location.latitude, location.longitude) if is_set else (math.nan, math.nan)
