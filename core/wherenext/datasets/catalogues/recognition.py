"""Tells a published catalogue from a user's own file, which must not be made public unasked."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from wherenext.datasets.catalogues import foursquare, osm, overture, yelp
from wherenext.datasets.readers.cells import Cells, Source
from wherenext.datasets.readers.columns import ATTRIBUTE, FIELDS, Columns, plain
from wherenext.datasets.readers.geometry import read_known_position
from wherenext.datasets.readers.json_cells import NO_TEXT, json_map
from wherenext.datasets.readers.places import SCHEMA, as_places, read_fields, single_attributes

# Each has a NAME, MARKS (the columns that it is known by), `field_of` a column, and `read`.
_BY_COLUMNS: tuple[Any, ...] = (overture, foursquare, yelp)
# No catalogue has these. A file that does is a user's own, which only refers to one.
_OWN_COLUMNS = {"userid", "customerid", "accountid", "placeid", "venueid", "poiid", "category"}
_FLAGS = {"private": "private isprivate", "hidden": "hidden ishidden"}
_GEOMETRY = {"geometry": "geometry geom thegeom wkt wkb", "latitude": "latitude lat"}
_GEOMETRY["longitude"] = "longitude lon lng"


def recognise(source: Source) -> Iterator[pl.DataFrame] | None:
    """Its places, if the table is a catalogue."""
    rows, layout = source.table.first_rows, source.layout
    named = [column for row in rows for column in row if not layout.is_ignored(column)]
    mapped = layout.mapped(source.table.columns) if layout.mapping else {}
    if not rows or mapped.keys() & {"user_id", "place_id", "time"}:
        return None
    # OpenStreetMap has any key on a few objects, so only a common one counts there.
    is_own = sum(plain(column) in _OWN_COLUMNS for column in named) > len(rows) / 2
    if not is_own and osm.is_osm(rows):
        return _read_osm(source, mapped)
    header = [column for column in source.table.columns if not layout.is_ignored(column)]
    if _OWN_COLUMNS.isdisjoint(map(plain, header)):
        for catalogue in _BY_COLUMNS:
            has_other_id = "id" in map(plain, header) and not catalogue.field_of("id")
            if any(marks <= set(header) for marks in catalogue.MARKS) and not has_other_id:
                return _read_columns(source, catalogue, header, mapped)
    return None


def _read_columns(
    source: Source, catalogue: Any, header: list[str], mapped: Columns
) -> Iterator[pl.DataFrame]:
    flags = source.layout.find(header, _FLAGS)
    source.report.taken_for = f"{catalogue.NAME}, a published catalogue"
    if "private" in flags:
        source.report.taken_for = f"{catalogue.NAME} with a private flag, so a user's own file"
    used = {column: field for column in header if (field := catalogue.field_of(column))}
    source.columns = source.layout.find(header, _GEOMETRY) | flags | mapped
    own = _own_columns(source, flags | mapped, header, {*used, *source.needed()})
    source.columns |= own
    _report_columns(source, source.table.columns, used)
    for frame in source.table.frames(list(dict.fromkeys([*used, *source.needed()]))):
        cells = Cells(frame, source)
        fields = catalogue.read(cells) | read_known_position(cells)
        yield _finished(cells, fields | {"is_published": pl.lit("private" not in flags)}, own)


def _read_osm(source: Source, mapped: Columns) -> Iterator[pl.DataFrame]:
    source.report.taken_for = f"{osm.NAME}, a published catalogue"
    if not osm.has_its_ids(source.table.first_rows):
        source.report.taken_for = f"places with {osm.NAME}'s tags, but not its ids"
    header = source.table.columns if source.layout.kept else []
    own = _own_columns(source, mapped, header, set(filter(osm.field_of, header)))
    source.columns, seen = own, dict[str, None]()
    for frame, fields in osm.read(source, seen):
        cells = Cells(frame, replace(source, columns=osm.POSITION | own))
        yield _finished(cells, fields | read_known_position(cells), own)
        source.shared_positions = cells.source.shared_positions
    kept = (column for column in seen if not source.layout.is_ignored(column))
    _report_columns(source, list(seen), {c: f for c in kept if (f := osm.field_of(c))})


def _own_columns(source: Source, named: Columns, header: list[str], used: set[str]) -> Columns:
    kept = (column for column in header if source.layout.is_kept(column, column in used))
    return named | {ATTRIBUTE + column: [column] for column in kept}


def _finished(cells: Cells, fields: dict[str, pl.Expr], own: Columns) -> pl.DataFrame:
    """The user's own columns outrank the catalogue's, where they are not empty."""
    if own:
        mine = Cells(cells.frame, replace(cells.source, columns=own))
        for name, values in read_fields(mine).items():
            if name in own and name in SCHEMA and name != "attributes":
                fields[name] = pl.coalesce(values, fields.get(name))
        fields["attributes"] = json_map(single_attributes(mine), fields.get("attributes", NO_TEXT))
        cells.frame = mine.frame
    return as_places(cells, fields)


def _report_columns(source: Source, header: list[str], used: dict[str, str]) -> None:
    fed: Columns = {name: list(columns) for name, columns in source.columns.items()}
    for column, field in used.items():
        fed.setdefault(field, []).append(column)
    order = {name: number for number, name in enumerate(["place_id", *FIELDS])}
    source.report.fields = dict(sorted(fed.items(), key=lambda f: order.get(f[0], len(order))))
    needed = {*used, *source.needed()}
    source.report.ignored = [column for column in header if column not in needed]
