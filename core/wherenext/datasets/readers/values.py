"""Turns the text of a cell into a time, a number or a flag, and never guesses."""

import re
import warnings
from datetime import datetime, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from wherenext.common import clock
from wherenext.errors import InvalidInput

# Nine or ten digits are seconds, twelve or thirteen milliseconds: 1973 to 2286 either way.
_UNIX_TIME = re.compile(r"(\d{9,10}|\d{12,13})([.,]\d+)?")
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
_NULLS = {"", "null", "\\n", "nan", "none", "na", "n/a", "#n/a"}


def is_null(text: str) -> bool:
    return text.lower() in _NULLS


def parse_time(field: str, text: str, zone: tzinfo | None) -> int:
    if unix := _UNIX_TIME.fullmatch(text):
        unit = clock.SECOND if len(unix[1]) <= 10 else 1000
        return int(Decimal(text.replace(",", ".")) * unit)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _parse_spelled_time(field, text)
    if moment.tzinfo is None:
        if zone is None:
            raise InvalidInput(
                f"{field} {text!r} has no time zone: add one, or pass --timezone "
                "(such as UTC or America/New_York)"
            )
        moment = moment.replace(tzinfo=zone)
    return clock.from_datetime(moment)


def _parse_spelled_time(field: str, text: str) -> datetime:
    year_first = re.match(r"\d{4}\D", text) is not None
    # To dateutil "GMT+2" is POSIX for two hours west; people mean two hours east.
    plain = re.sub(r"(?i)(?:GMT|UTC)\s*(?=[+-]\d)", "", text.upper())
    try:
        with warnings.catch_warnings(action="error"):  # an unknown zone name only warns
            # Two readings with different defaults also expose a missing year, month or day.
            first = parser.parse(plain, default=datetime(2000, 1, 1))
            second = parser.parse(plain, default=datetime(2004, 3, 3), dayfirst=not year_first)
    except (ValueError, OverflowError, Warning):
        raise InvalidInput(
            f"{field} {text!r} is not a time: write it like 2012-04-03T18:00:00Z"
        ) from None
    if first != second:
        raise InvalidInput(
            f"{field} {text!r} could be more than one date: write it like 2012-04-03T18:00:00Z"
        )
    return first


def parse_degrees(field: str, text: str) -> float:
    # No coordinate reaches a thousand, so a comma can only be the decimal mark.
    try:
        return float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise InvalidInput(f"{field} {text!r} is not a number of degrees") from None


def parse_flag(field: str, text: str) -> bool | None:
    if is_null(text):
        return None
    if text.lower() not in _FLAGS:
        raise InvalidInput(f"{field} {text!r} must be true, false or empty")
    return _FLAGS[text.lower()]


def zone_named(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f"--timezone {name!r} is not a zone such as Europe/Oslo") from None
