"""Since when a place's updates have all said the same thing, in bounded space.

For updates in order of time it is exact, and repeats change nothing. One that comes late and
contradicts the streak can make it start too late, but never too early.
"""

from wherenext.v1.state_pb2 import StoredStreak


def last_time(streak: StoredStreak) -> int:
    return streak.first_micros + streak.length_micros


def note_same(streak: StoredStreak, time: int) -> None:
    """An update gave the streak's own value."""
    if time > streak.other_micros:
        _span(streak, min(time, streak.first_micros or time), max(time, last_time(streak)))


def note_new(streak: StoredStreak, time: int) -> None:
    """The newest update gave another value, which starts the next streak."""
    streak.other_micros = last_time(streak)
    _span(streak, time, time)


def note_old(streak: StoredStreak, time: int) -> None:
    """An older update gave another value."""
    streak.other_micros = max(streak.other_micros, time)
    if time > streak.first_micros:  # only the streak's last update is known to have come after it
        _span(streak, last_time(streak), last_time(streak))


def _span(streak: StoredStreak, first: int, last: int) -> None:
    streak.first_micros, streak.length_micros = first, last - first
