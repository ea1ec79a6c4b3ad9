"""Turns text into a time, and never guesses."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, tzinfo
from decimal import Decimal
from typing import Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from wherenext.common import clock
from wherenext.errors import InvalidInput

DateOrder = Literal["dmy", "mdy", "ymd"]
# A date in figures that does not start with a whole year. It may come after the time of day.
LOOSE_DATE = r"(?:^|\s)(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)(?:$|[\sT,])"
ASK_FOR_ORDER = "give `wherenext convert` --date-order dmy, mdy or ymd"

_LOOSE_DATE = re.compile(LOOSE_DATE)
_NUMBER = re.compile(r"(\d+)([.,]\d+)?")
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")
_TSMC_TIME = re.compile(r"\w{3} \w{3} \d\d [\d:]{8} [+-]\d{4} \d{4}")
_ZONE_NAME = re.compile(r"[ \[]([A-Z][a-z]+(?:/[\w+-]+)+)\]?$")
# What repeats an offset in words, as in "+0100 CET" and "GMT+0100 (Central European Time)".
_AFTER_OFFSET = re.compile(r"(?<=[+-]\d\d)(:?\d\d)\s*(?:\(.*\)|\[.*\]|\s[A-Z]{3,5})$")


def parse_time(field: str, text: str, zone: tzinfo | None, order: DateOrder | None = None) -> int:
    plain = text
    moment: datetime | None
    if number := _NUMBER.fullmatch(text):
        if compact := _compact_time(text):
            plain = compact
        # Seconds, or their thousandths, millionths or billionths: 1973 to 2286 in each.
        elif (digits := len(number[1])) in (9, 10, 12, 13, 15, 16, 18, 19):
            return int(Decimal(text.replace(",", ".")).scaleb(15 - digits // 3 * 3))
    try:
        try:
            moment = datetime.fromisoformat(plain)
        except ValueError:
            if number:
                raise
            moment = _parse_spelled_time(text, order)
        if moment is None:
            raise InvalidInput(
                f"{field} {text!r} could be more than one date: write it like 2012-04-03T18:00:00Z"
            )
        if moment.tzinfo is None and zone is None:
            raise InvalidInput(
                f"{field} {text!r} has no time zone: add one, or pass --timezone "
                "(such as UTC or America/New_York)"
            )
        return clock.from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    except (ValueError, ArithmeticError, Warning, ZoneInfoNotFoundError, OSError):
        raise InvalidInput(
            f"{field} {text!r} is not a time: write it like 2012-04-03T18:00:00Z"
        ) from None


def _compact_time(digits: str) -> str | None:
    """202403040815 is a day in 2024, though as milliseconds it would be one in 1976."""
    if parts := _COMPACT.fullmatch(digits):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{parts[1]}T{parts[2] or '00'}").isoformat()
    return None


def _parse_spelled_time(text: str, order: DateOrder | None) -> datetime | None:
    """None if it leaves the day open."""
    if _TSMC_TIME.fullmatch(text):  # ten times as fast as dateutil, for files of millions
        return datetime.strptime(text, "%a %b %d %H:%M:%S %z %Y")
    text = _AFTER_OFFSET.sub(r"\1", text)
    if named := _ZONE_NAME.search(text):
        moment = _parse_spelled_time(text[: named.start()], order)
        return moment and moment.replace(tzinfo=moment.tzinfo or ZoneInfo(named[1]))
    if loose := _LOOSE_DATE.search(text):
        days = _readings(loose.groups())
        possible = {day for each, day in days.items() if order in (each, None)}
        if len(possible) > 1:
            return None
        if not possible:
            raise ValueError
        text = f"{possible.pop()} {text[: loose.start()]} {text[loose.end() :]}".strip()
        with suppress(ValueError):
            return datetime.fromisoformat(" ".join(text.split()))
    # To dateutil "GMT+2" is POSIX for two hours west; people mean two hours east.
    text = re.sub(r"(?:GMT|UTC)\s*(?=[+-]\d)", "", text.upper())
    year_first = order == "ymd" or re.match(r"\d{4}\D", text) is not None
    with warnings.catch_warnings(action="error"):  # an unknown zone name only warns
        # Two readings with different defaults also expose a missing year, month or day.
        first = parser.parse(text, default=datetime(2000, 1, 1), yearfirst=year_first)
        second = parser.parse(
            text, default=datetime(2004, 3, 3), yearfirst=year_first, dayfirst=not year_first
        )
    return first if first == second else None


def date_order(dates: Iterable[tuple[str, int, str]], field: str) -> DateOrder:
    """The order that fits a column's loose dates, each given with a line and a cell that has it."""
    possible, settled_by, unsettled = set(get_args(DateOrder)), "", []
    for text, line, cell in dates:
        days = _readings(re.findall(LOOSE_DATE, text)[0])
        where = f"line {line}: {field} {cell!r}"
        if days and possible.isdisjoint(days):
            raise InvalidInput(f"{where} is in another order than {settled_by}: {ASK_FOR_ORDER}")
        if days and not possible.issubset(days):
            possible, settled_by = possible.intersection(days), f"{cell!r} on line {line}"
        unsettled.append((where, days))
    for where, days in unsettled:
        if len({days[order] for order in possible.intersection(days)}) > 1:
            raise InvalidInput(
                f"{where} could be more than one date, and no row settles which: {ASK_FOR_ORDER}"
            )
    order: DateOrder = min(possible)  # any others agree with it on every date
    return order


def _readings(figures: tuple[str, ...]) -> dict[DateOrder, date]:
    days = {}
    for order in get_args(DateOrder):
        day, month, year = (figures[order.index(letter)] for letter in "dmy")
        with suppress(ValueError):
            whole_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
            days[order] = date(whole_year, int(month), int(day))
    return days


def zone_named(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f"--timezone {name!r} is not a zone such as Europe/Oslo") from None
