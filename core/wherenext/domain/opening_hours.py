"""A place's hours, which are in OpenStreetMap's syntax and the place's local time.

The library reads them. This corrects it where it differs from what their authors mean.
"""

import re
from datetime import datetime, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo

import opening_hours
from opening_hours import OpeningHours, State

from wherenext.common import clock
from wherenext.v1.resources_pb2 import Place

_SUN = re.compile("sunrise|sunset|dawn|dusk", re.IGNORECASE)
_HOLIDAYS = re.compile("PH", re.IGNORECASE)
_SPAN = re.compile(r"(\d\d?):(\d\d) *- *(\d\d?):(\d\d)")
_CLOSED_SPAN = re.compile(r":\d\d *(off|closed)", re.IGNORECASE)
_ONLY_CLOSINGS = re.compile(r'[^;]*(off|closed) *("[^"]*")? *', re.IGNORECASE)
_LISTED_DAYS = re.compile(r"(Mo|Tu|We|Th|Fr|Sa|Su|PH|SH|]) *, +(?=Mo|Tu|We|Th|Fr|Sa|Su|PH|SH)")
_TIME = re.compile(r"(\d\d?):(\d\d)")
_WEEKLY = re.compile(r"(Mo|Tu|We|Th|Fr|Sa|Su|24/7|\d\d?:\d\d|off|closed|open|unknown|[-,;+ ])*")
_DAY_MINUTES = 24 * 60


class Terms(NamedTuple):
    """All that decides when a place is open, by its own clock. Most places share theirs."""

    text: str
    zone: str = ""  # only where the text names holidays or the sun
    position: tuple[float, float] | None = None  # only where it names the sun

    @classmethod
    def of(cls, place: Place) -> "Terms":
        text, position = place.opening_hours, (place.location.latitude, place.location.longitude)
        if _SUN.search(text):
            # A tenth of a degree moves sunset by under a minute.
            rounded = round(position[0], 1), round(position[1], 1)
            return cls(text, clock.zone_name(*position), rounded)
        return cls(text, clock.zone_name(*position) if _HOLIDAYS.search(text) else "")


class Schedule:
    """Hours that are readable, parsed."""

    __slots__ = ("_day", "_night", "weekly_changes")

    def __init__(self, terms: Terms) -> None:
        # With its space, "Mo, Su 10:00-12:00" would be two rules, and the first open all day.
        text = _LISTED_DAYS.sub(r"\1,", terms.text)
        # The minutes of a day at which its state may change. Empty unless all weeks are the same.
        times = {(int(h) * 60 + int(m)) % _DAY_MINUTES for h, m in _TIME.findall(text)}
        self.weekly_changes = sorted({0, *times}) if _WEEKLY.fullmatch(text) else []
        self._night: OpeningHours | None = None
        if all(_ONLY_CLOSINGS.fullmatch(rule) for rule in text.split(";") if rule.strip()):
            text = f"24/7 unknown; {text}"  # "Su off" says nothing of Monday
        # In "Fr 18:00-02:00; Sa 12:00-20:00" the library lets Saturday's rule end Friday's night
        # at midnight. So the hours after midnight get a text of their own, under the day before.
        is_late = any(_minutes(span)[1] > _DAY_MINUTES for span in _SPAN.finditer(text))
        if is_late and not terms.position and not _CLOSED_SPAN.search(text):
            self._night = _parse(_SPAN.sub(_after_midnight, text), terms)
            text = _SPAN.sub(_before_midnight, text)
        self._day = _parse(text, terms)

    def is_open(self, local: datetime) -> bool | None:
        """`local` is what the place's clock shows, without a zone."""
        today = _state(self._day, local)
        if today or self._night is None:
            return today
        yesterday = local - timedelta(days=1)
        if (last_night := _state(self._night, min(yesterday, _late(yesterday)))) is False:
            return today
        # A rule without times matches the whole of its day, and none of the night after.
        return last_night if _state(self._night, _late(yesterday)) is False else today


@lru_cache(maxsize=4096)
def is_readable(hours: str) -> bool:
    """Hours that are not count as unknown."""
    try:
        return opening_hours.validate(hours)
    except BaseException as error:
        _raise_unless_panic(error)
        return False


def is_open(place: Place, time_micros: int) -> bool | None:
    """None where its hours are absent or unreadable, or do not say."""
    if not place.HasField("location") or not (schedule := schedule_of(Terms.of(place))):
        return None
    zone = ZoneInfo(clock.zone_name(place.location.latitude, place.location.longitude))
    local = datetime.fromtimestamp(time_micros // clock.SECOND, zone)
    return schedule.is_open(local.replace(tzinfo=None))


@lru_cache(maxsize=1024)
def schedule_of(terms: Terms) -> Schedule | None:
    """None for hours that are absent or unreadable."""
    try:
        return Schedule(terms) if is_readable(terms.text) else None
    except opening_hours.ParserError:  # type: ignore[attr-defined]
        return None


def _parse(text: str, terms: Terms) -> OpeningHours:
    # The library's own search for the country takes 110 MB, and a zone lies in only one.
    zone = ZoneInfo(terms.zone) if terms.position else None
    country = _country(terms.zone) if terms.zone else None
    return OpeningHours(text, zone, country, terms.position, auto_country=False)


def _state(hours: OpeningHours, local: datetime) -> bool | None:
    try:
        state, comment = hours.state(local)
    except BaseException as error:
        _raise_unless_panic(error)
        return None
    if state == State.CLOSED:
        return False
    return True if state == State.OPEN and not comment else None  # such as "by appointment"


def _raise_unless_panic(error: BaseException) -> None:
    """A panic in the library's Rust is no Exception, and its class cannot be imported."""
    if type(error).__name__ != "PanicException":
        raise error


def _minutes(span: re.Match[str]) -> tuple[int, int]:
    """Its start and its end, both from the midnight before its start."""
    start, end = int(span[1]) * 60 + int(span[2]), int(span[3]) * 60 + int(span[4])
    return start, end if end > start else end + _DAY_MINUTES


def _before_midnight(span: re.Match[str]) -> str:
    return f"{span[1]}:{span[2]}-24:00" if _minutes(span)[1] > _DAY_MINUTES else span[0]


def _after_midnight(span: re.Match[str]) -> str:
    """A span cannot be empty, so one that ends by midnight becomes a minute that is never asked."""
    minutes = min(_minutes(span)[1] - _DAY_MINUTES, _DAY_MINUTES - 2)
    return f"00:00-{minutes // 60:02}:{minutes % 60:02}" if minutes > 0 else "23:59-24:00"


def _late(day: datetime) -> datetime:
    """After every span of a night's text, except those that stand for none."""
    return day.replace(hour=23, minute=58)


@cache
def _country(zone: str) -> str | None:
    """None where the library has no calendar of its holidays."""
    table = files("tzdata.zoneinfo").joinpath("zone.tab").read_text(encoding="utf-8")
    found = re.search(rf"^(\w\w)\t\S+\t{re.escape(zone)}(\t|$)", table, re.MULTILINE)
    try:
        return found[1] if found and OpeningHours("PH", country=found[1]) else None
    except opening_hours.UnknownCountryError:  # type: ignore[attr-defined]
        return None
