"""Times, as microseconds since 1970, and the local hour at a place."""

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import tzfpy
from google.protobuf.timestamp_pb2 import Timestamp

from wherenext.common.arrays import Floats, Ints

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
END_OF_TIME = 4_102_444_800 * SECOND  # the year 2100

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_MONDAY = 4 * DAY


def now() -> int:
    return time.time_ns() // 1000


def micros(stamp: Timestamp) -> int:
    return stamp.seconds * SECOND + stamp.nanos // 1000


def timestamp(moment: int) -> Timestamp:
    return Timestamp(seconds=moment // SECOND, nanos=moment % SECOND * 1000)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def iso(moment: int) -> str:
    return timestamp(moment).ToJsonString()


def zone_name(latitude: float, longitude: float) -> str:
    return tzfpy.get_tz(longitude, latitude) or "UTC"


class Zones:
    """Numbers the time zones met so far, and converts whole arrays of times to local hours."""

    def __init__(self) -> None:
        self._numbers = {"UTC": 0}
        # Zone n's offsets lie between n * END_OF_TIME and the next multiple, on one sorted axis.
        self._starts = np.zeros(1, np.int64)
        self._offsets = np.zeros(1, np.int64)

    def at(self, latitude: float, longitude: float) -> int:
        name = zone_name(latitude, longitude)
        if name not in self._numbers:
            number = self._numbers[name] = len(self._numbers)
            starts, offsets = np.array(_offset_changes(ZoneInfo(name))).T * SECOND
            self._starts = np.append(self._starts, starts + number * END_OF_TIME)
            self._offsets = np.append(self._offsets, offsets)
        return self._numbers[name]

    def hour_of_week(self, zones: Ints, times: Ints) -> Floats:
        """Local hours since Monday 00:00, with fractions, in [0, 168)."""
        offsets = self._offsets[self._starts.searchsorted(zones * END_OF_TIME + times, "right") - 1]
        # Whole seconds, because float32 would round the week's last microseconds up to 168.
        seconds = (times + offsets - _FIRST_MONDAY) % WEEK // SECOND
        hours: Floats = seconds.astype(np.float32) / np.float32(3600)
        return hours


def _offset_changes(zone: ZoneInfo) -> list[tuple[int, int]]:
    """(from this second on, this UTC offset). zoneinfo does not list its transitions."""

    def offset(second: int) -> int:
        return (datetime.fromtimestamp(second, zone).utcoffset() or timedelta()) // timedelta(0, 1)

    step = 6 * DAY // SECOND
    changes = [(0, offset(0))]
    for high in range(step, END_OF_TIME // SECOND, step):
        if offset(high) != changes[-1][1]:
            low = high - step
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset(middle) == changes[-1][1] else (low, middle)
            changes.append((high, offset(high)))
    return changes
