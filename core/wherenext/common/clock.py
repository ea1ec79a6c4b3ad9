"""Times, as microseconds since 1970, and the local hour at a place."""

import time
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache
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
SATURDAY = 5 * 24  # its first hour of the week
END_OF_TIME = 4_102_444_800 * SECOND  # the year 2100

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_MONDAY = 4 * DAY
_DAY_SECONDS, _SAMPLE_DAYS = DAY // SECOND, 6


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
        # The map of zones and the samples load on first use, which should not be a request's.
        zone_name(0, 0)
        _sample_times()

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


@cache
def _sample_times() -> list[datetime]:
    """Close enough that no zone changes its offset twice between two of them."""
    first = _EPOCH.replace(tzinfo=None)
    return [first + timedelta(days) for days in range(0, END_OF_TIME // DAY, _SAMPLE_DAYS)]


def _offset_changes(zone: ZoneInfo) -> list[tuple[int, int]]:
    """(from this second on, this UTC offset). zoneinfo does not list its transitions.

    A request waits for this, so it asks zoneinfo as little as it can, and in its fastest way.
    """

    def offset(second: int) -> timedelta:
        return datetime.fromtimestamp(second, zone).utcoffset() or timedelta()

    def start_of(new: timedelta, days: int) -> int:
        # The samples are local times, so a day is added on each side.
        seconds = range((days - _SAMPLE_DAYS - 1) * _DAY_SECONDS, (days + 1) * _DAY_SECONDS)
        if len(changes) > 1:  # summer time nearly always returns after 52 or 53 weeks
            for weeks in (52, 53):
                guess = changes[-2][0] + weeks * 7 * _DAY_SECONDS
                if guess in seconds and offset(guess) == new != offset(guess - 1):
                    return guess
        return seconds[bisect_left(seconds, True, key=lambda second: offset(second) == new)]

    changes = [(0, offset(0))]
    for number, sampled in enumerate(map(zone.utcoffset, _sample_times())):
        if sampled != changes[-1][1] and sampled is not None:
            changes.append((start_of(sampled, number * _SAMPLE_DAYS), sampled))
    return [(start, round(shift.total_seconds())) for start, shift in changes]
