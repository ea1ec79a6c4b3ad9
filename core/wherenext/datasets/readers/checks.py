"""Puts rows through the checks that Publish makes, after cutting a place to their limits.

A check costs more than all the rest of a row's reading, so the rows that plainly pass skip it.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from wherenext.common import clock
from wherenext.datasets.readers.cells import Cells
from wherenext.datasets.readers.items import ITEM_OF
from wherenext.datasets.readers.json_cells import dumps
from wherenext.datasets.readers.table import LINE, PROBLEM
from wherenext.domain import unverified, validation
from wherenext.domain.opening_hours import is_readable
from wherenext.domain.place_fields import PLACE_FIELDS
from wherenext.domain.query_location import TRAVEL_MODES
from wherenext.domain.validation import (
    MAX_ENTRIES,
    MAX_ENTRIES_LENGTH,
    MAX_ID_LENGTH,
    MAX_TEXT_LENGTH,
)
from wherenext.errors import InvalidInput

_CHECKS: dict[str, Callable[[Any, int], None]] = {
    "checkins": validation.check_check_in,
    "queries": validation.check_query,
    "interactions": validation.check_interaction,
    "places": validation.check_place,
    "weather": validation.check_observation,
}
_LARGEST = {"latitude": 90, "longitude": 180}


def checked(cells: Cells, kind: str) -> pl.DataFrame:
    """`cells` holds a kind's values. Each row that fails gets its PROBLEM."""
    if kind == "places":
        _fit(cells)
    now, rows, problems = clock.now(), cells.frame, {}
    is_plain = pl.all_horizontal(_plainly_passes(name, now) for name in rows.columns)
    for row in rows.filter(pl.col(PROBLEM).is_null() & ~is_plain).iter_rows(named=True):
        try:
            _CHECKS[kind](ITEM_OF[kind](row), now)
        except InvalidInput as error:
            problems[row[LINE]] = str(error)
    if problems:
        cells.reject(pl.lit(True), pl.col(LINE).replace_strict(problems, default=None))
    return cells.frame


def _plainly_passes(name: str, now: int) -> pl.Expr:
    values = pl.col(name)
    if name in ("user_id", "place_id", "query"):
        is_short = values.str.len_chars() <= MAX_ID_LENGTH
        is_blank = values.str.contains(r"^[\s\x1c-\x1f]*$")
        return (is_short & ~is_blank & ~values.str.starts_with(unverified.MARK)).fill_null(False)
    if largest := _LARGEST.get(name.removeprefix("destination_")):
        return values.is_between(-largest, largest).fill_null(True)
    rules = {
        "event_id": values.str.len_chars() <= MAX_ID_LENGTH,
        "list_id": values.str.len_chars() <= MAX_ID_LENGTH,
        "time": values.is_between(1, now),
        "update_time": values.is_between(1, now),
        "prominence": values.is_between(0, 1),
        "travel_mode": values.is_in(list(TRAVEL_MODES)),
        "merged_into": values.is_null(),
        "condition": pl.lit(False),
    }
    return rules.get(name, pl.lit(True)).fill_null(True)


def _fit(cells: Cells) -> None:
    """A place must not be lost for having too many names."""
    for name, kind, *_ in PLACE_FIELDS:
        if kind not in (str, list, dict) or name == "merged_into":
            continue
        values = pl.col(name)
        is_long = values.str.len_chars() > MAX_TEXT_LENGTH
        if not cells.series(is_long).any():
            continue
        if kind is not str:
            cut = cells.parsed(pl.when(is_long).then(values), partial(_cut, kind), pl.String)
            is_long, what = cut.is_not_null(), "cut to the limits"
            cut = pl.when(cut.str.len_chars() > len("[]")).then(cut)
        elif name == "opening_hours":  # a part of them would be wrong
            cut, what = pl.lit(None), f"left out, at over {MAX_TEXT_LENGTH} characters"
        else:
            cut, what = values.str.head(MAX_TEXT_LENGTH), f"cut to {MAX_TEXT_LENGTH} characters"
        cells.note(is_long, f"places with {name} {what}", pl.col("place_id"))
        fitted = pl.when(is_long).then(cut).otherwise(values)
        cells.frame = cells.frame.with_columns(fitted.alias(name))
    hours = pl.col("opening_hours")
    is_unknown = ~cells.parsed(hours, is_readable, pl.Boolean)
    cells.note(is_unknown, "opening hours that cannot be read, and count as unknown", hours)


def _cut(kind: type, text: str) -> str | None:
    """The entries that fit, in order, or None if all do. Half an entry is of no use."""
    whole = json.loads(text)
    kept: list[Any] = []
    room = MAX_ENTRIES_LENGTH
    for entry in whole.items() if kind is dict else whole:
        sizes = list(map(len, entry if kind is dict else [entry]))
        if max(sizes) <= MAX_TEXT_LENGTH and sum(sizes) <= room and len(kept) < MAX_ENTRIES:
            kept.append(entry)
            room -= sum(sizes)
    return None if len(kept) == len(whole) else dumps(kind(kept))
