"""Reads a table as checked rows of values. `convert` and data folders both come through here."""

from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo

import polars as pl

from wherenext.datasets.catalogues.recognition import recognise
from wherenext.datasets.readers import events, places
from wherenext.datasets.readers.cells import Cells, Source
from wherenext.datasets.readers.checks import checked
from wherenext.datasets.readers.columns import Layout, describe_missing, lacks, plain
from wherenext.datasets.readers.formats import naming_errors
from wherenext.datasets.readers.grid import Grid
from wherenext.datasets.readers.report import Report
from wherenext.datasets.readers.table import PROBLEM, Table
from wherenext.domain.place_fields import PLACE_COLUMNS
from wherenext.errors import InvalidInput

# The columns of the files that `convert` writes.
HEADERS = {
    "checkins": ["user_id", "place_id", "time", "event_id", "list_id"],
    "queries": [
        *("user_id", "time", "query", "event_id", "latitude", "longitude"),
        *("destination_latitude", "destination_longitude", "travel_mode", "list_id"),
    ],
    "interactions": ["user_id", "place_id", "kind", "time", "event_id", "list_id"],
    "places": ["place_id", *PLACE_COLUMNS, "update_time"],
    "weather": ["time", "latitude", "longitude", "condition"],
}
# Folders of these shapes are in use.
_EARLIER_HEADERS = (
    [*HEADERS["places"][:7], "update_time"],
    HEADERS["checkins"][:-1],
    HEADERS["queries"][:-1],
)
_WORDS = {"checkins": "check-ins"}

Batches = Iterator[tuple[str, pl.DataFrame]]


def read_table(table: Table, layout: Layout, zone: tzinfo | None, report: Report) -> Batches:
    """Each batch comes with its kind, or `mentions`. A bad row has a PROBLEM."""
    source = Source(table, layout, zone, report)
    with naming_errors(table.name, layout):
        catalogue = recognise(source) if "places" in layout.kinds else None
        batches = (("places", b) for b in catalogue) if catalogue else _read_plain(source)
        for kind, batch in batches:
            if kind == "mentions":
                yield kind, _checked_mentions(Cells(batch, source))
                continue
            batch = places.require_place(batch) if kind == "places" else batch
            batch = checked(Cells(batch, source), kind)
            report.count(kind, sound := batch[PROBLEM].null_count())
            report.count("rejected", batch.height - sound)
            yield kind, batch
    report.remarks += table.notes


def _read_plain(source: Source) -> Batches:
    table, layout, report = source.table, source.layout, source.report
    header = table.columns
    kinds, source.columns = layout.resolve(header)
    if not header and not table.first_rows and next(table.rows(), None) is None:
        report.taken_for = "empty"
        return
    if kinds == ["places"]:
        source.columns = places.further_columns(source.columns, header, layout)
    elif kinds != ["weather"]:
        events.settle_columns(source)
    found = [*source.columns, *(["place_id"] if table.has_features and kinds == ["places"] else [])]
    if missing := describe_missing(kinds, found):
        if "user_id" in found and "places" in layout.kinds and "latitude" in found:
            missing += f". If it is a list of places, add --ignore {source.columns['user_id'][0]}"
        raise InvalidInput(missing)
    if isinstance(table, Grid):
        _require_distinct(source)
    source.is_literal = table.path.name in (f"{kind}.csv.gz" for kind in HEADERS) and (
        header in (*HEADERS.values(), *_EARLIER_HEADERS)
    )
    report.fields, needed = source.columns, source.needed()
    report.ignored = [column for column in header if column not in needed]
    for column in report.ignored:
        if "checkins" in kinds and plain(column).removeprefix("is") in ("private", "hidden"):
            report.remarks.append(
                f"{column} is taken for the visit's own flag: if it is the place's, "
                f"give `wherenext convert` --map {plain(column).removeprefix('is')}={column}"
            )
    if "interactions" in kinds and (kind := events.kind_by_file_name(source)):
        report.remarks.append(f"each row is taken for the kind {kind}, by the file's name")
    for frame in table.frames(needed):
        cells = Cells(frame, source)
        if kinds == ["places"]:
            yield "places", places.read_places(cells)
        elif kinds == ["weather"]:
            yield "weather", events.read_weather(cells)
        else:
            yield from events.read_events(cells, kinds)
    held = [k for k in kinds if report.counts.get(k)] or [k for k in kinds if not lacks(k, found)]
    report.taken_for = " and ".join(_WORDS.get(kind, kind) for kind in held)


def _require_distinct(source: Source) -> None:
    times_named = Counter(map(plain, source.table.columns))
    for column in source.needed():
        if times_named[plain(column)] > 1:
            raise InvalidInput(f"two columns are named {column}: keep one")


def _checked_mentions(cells: Cells) -> pl.DataFrame:
    """What is wrong with a mention does not reject its event."""
    is_placed = pl.col("latitude").is_not_null()
    unplaced = cells.frame.filter(~is_placed)
    cells.frame = cells.frame.filter(is_placed)
    cells.frame = pl.concat([checked(cells, "places"), unplaced])
    what = "events whose details of their place were left out"
    cells.note(pl.col(PROBLEM).is_not_null(), what, pl.col(PROBLEM))
    return cells.frame
