"""Turns opening hours, as people and Yelp write them, into OpenStreetMap's syntax."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from wherenext.datasets.readers.columns import DAYS
from wherenext.domain.opening_hours import is_readable

_CODES = [day[:2].title() for day in DAYS]
_DAY = re.compile(r"(?i)\b(mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?\b\.?:?")
_HALF_DAY = re.compile(r"(?i)\b(1[0-2]|0?[1-9])(?:[:.](\d\d))?\s*([ap])\.?m\b\.?")
_TIME = re.compile(r"\b(\d\d?):(\d\d?)\b")
# "5:00-10:00 pm" leaves the start's half of the day unsaid.
_HALF_SAID = re.compile(r"(?i)\d\s*-\s*[\d:.]+\s*[ap]\.?m")
# "9:00-5:00" would be read as ending the next morning.
_ENDS_EARLY = re.compile(r"(?i)\b(\d|1[0-2]):\d\d\s*(-|–|to)\s*\d:\d\d(?!\s*[ap]\.?m)")
_PHRASES = {
    r"(open )?24 ?h(ou)?rs": "00:00-24:00",
    r"\b(daily|every ?day)\b:?": "Mo-Su",
    r"\bweekdays\b:?": "Mo-Fr",
    r"\bweekends\b:?": "Sa-Su",
    r"\bnoon\b": "12:00",
    r"\bmidnight\b": "24:00",
    r"\bclosed\b": "off",
    r"\s*[\n|]\s*": "; ",
}
_ALL_DAY = "00:00-00:00"


@lru_cache(maxsize=65536)
def as_osm_hours(text: str) -> str:
    """The text as it is, where it is readable already or no sure reading can be found."""
    if is_readable(text) or _ENDS_EARLY.search(text):
        return text
    hours = _rewritten(text)
    return hours if is_readable(hours) else text


def hours_of_days(days: Sequence[str | None]) -> str | None:
    """From each day's hours, Monday first. A day that has none is closed."""
    spans = [_rewritten(day) if day else "off" for day in days]
    if set(spans) == {"off"}:
        return None
    if set(spans) == {_ALL_DAY}:
        return "24/7"
    # Yelp has 0:0-0:0 on a lone Monday for many places that keep ordinary hours on the other days.
    all_day = "unknown" if spans.count(_ALL_DAY) == 1 else "00:00-24:00"
    rules = []
    for span, run in groupby(zip(spans, _CODES, strict=True), key=lambda pair: pair[0]):
        codes = [code for _, code in run]
        if span != "off":
            named = codes[0] if len(codes) == 1 else f"{codes[0]}-{codes[-1]}"
            rules.append(f"{named} {all_day if span == _ALL_DAY else span}")
    return ", ".join(rules)  # after a semicolon, a day's rule would end the night before it


@lru_cache(maxsize=65536)
def _rewritten(text: str) -> str:
    hours = re.sub(r"\s*(?:[-–—]|\bto\b)\s*", "-", text.strip())
    if _HALF_SAID.search(hours):
        return text
    for phrase, meaning in _PHRASES.items():
        hours = re.sub(phrase, meaning, hours, flags=re.IGNORECASE)
    hours = _DAY.sub(lambda day: day[1][:2].title(), hours)
    hours = _HALF_DAY.sub(lambda t: f"{int(t[1]) % 12 + 12 * (t[3] in 'pP')}:{t[2] or 0}", hours)
    return " ".join(_TIME.sub(lambda t: f"{int(t[1]):02}:{int(t[2]):02}", hours).split())
