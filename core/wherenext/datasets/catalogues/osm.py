"""OpenStreetMap, from Overpass, osmium, GDAL or QGIS: as GeoJSON, JSON, Parquet or a table."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

import polars as pl

from wherenext.datasets.catalogues import osm_tags
from wherenext.datasets.readers.cells import Source
from wherenext.datasets.readers.json_cells import dumps
from wherenext.datasets.readers.lists import parse_map
from wherenext.datasets.readers.places import SCHEMA
from wherenext.datasets.readers.table import Row, batched, frame_of_rows
from wherenext.errors import InvalidInput

NAME = "OpenStreetMap"
POSITION = {
    "latitude": ["lat", "@lat", "latitude", "center.lat"],
    "longitude": ["lon", "@lon", "longitude", "center.lon"],
    "geometry": ["geometry", "geom", "the_geom", "wkt"],
}
_POSITION_COLUMNS = [column for columns in POSITION.values() for column in columns]
_IDS, _TYPES = ("id", "@id", "osm_id", "osm_way_id"), ("@type", "osm_type", "type", "element_type")
_BOUNDS = tuple(f"bounds.{name}" for name in ("minlon", "minlat", "maxlon", "maxlat"))
_PACKED_TAGS = ("tags", "other_tags", "all_tags")
_TYPE_NAMES = {spelling: t for t in ("node", "way", "relation") for spelling in (t, t[0].upper())}
_FULL_ID = re.compile(r"(node|way|relation)/\d+")
_SHORT_ID = re.compile(r"[nwra]\d{6,}")  # osmium's; a shorter one could be anyone's
_TELLING_KEYS = {"amenity", "shop", "tourism", "leisure", "building", "social_facility"}
_TAG_VALUE = re.compile(r"[a-z_;]+")


def is_osm(rows: Sequence[Mapping[str, str]]) -> bool:
    """Whether most rows have its ids, or all have none and some have keys that only it has."""
    rows = list(map(_lowered, rows))
    outlines = {"nodes", "members", *_BOUNDS, *_POSITION_COLUMNS}
    if all(map(outlines.isdisjoint, rows)):
        return False
    if any(row.get(column) for row in rows for column in _IDS):
        return has_its_ids(rows)
    tags = map(_tags, rows)
    return any(_has_use(each) and any(key.startswith("addr:") for key in each) for each in tags)


def has_its_ids(rows: Sequence[Mapping[str, str]]) -> bool:
    return sum(_identity(row, _tags(row))[1] for row in map(_lowered, rows)) >= len(rows) / 2


def field_of(column: str) -> str | None:
    column = _key(column)
    if column in (*_IDS, *_TYPES):
        return "place_id"
    if column in _PACKED_TAGS:
        return "attributes"
    position = (name for name, columns in POSITION.items() if column in columns)
    return next(position, "geometry" if column in _BOUNDS else None) or osm_tags.field_of(
        column.removeprefix("tags.")
    )


def read(
    source: Source, seen: dict[str, None]
) -> Iterator[tuple[pl.DataFrame, dict[str, pl.Expr]]]:
    """Batches of the columns that give positions, with the other fields. Fills in `seen`."""
    columns = [*_POSITION_COLUMNS, *source.needed()]
    for batch in batched(source.table.rows()):
        rows, places = [], []
        for row in batch:
            seen |= dict.fromkeys(row.cells)
            row.cells.update(cells := _lowered(row.cells))
            if source.layout.ignored:
                cells = {k: v for k, v in cells.items() if not source.layout.is_ignored(k)}
            place_id, is_its_own = _identity(cells, tags := _tags(cells))
            if _is_bare(cells):
                source.report.tally("objects with no tags, left out", 1, f"line {row.line}")
                continue
            place = osm_tags.place(tags)
            place |= {"place_id": place_id, "is_published": is_its_own and place["is_published"]}
            if not (place["is_published"] or place["private"]):
                what = "not public without --public, for want of an id or of a tag for its use"
                source.report.tally(what, 1, f"line {row.line}")
            rows.append(_with_geometry(row))
            places.append(place)
        if places:
            present = {column for row in rows for column in row.cells}.intersection(columns)
            yield frame_of_rows(rows, present), {n: _values(places, n) for n in places[0]}


def _values(places: list[dict[str, object]], name: str) -> pl.Expr:
    values = [place[name] for place in places]
    if SCHEMA[name] == pl.String:
        values = [(v if isinstance(v, str) else dumps(v)) if v else None for v in values]
    return pl.lit(pl.Series(values, dtype=SCHEMA[name]))


def _lowered(cells: Mapping[str, str]) -> dict[str, str]:
    return {_key(column): value for column, value in cells.items()}


@lru_cache(maxsize=65536)
def _key(column: str) -> str:
    """Shapefiles and spreadsheets capitalise their columns. `name:zh-Hant` is a key as it is."""
    return column.lower() if column.isupper() or column.istitle() else column


def _tags(cells: Mapping[str, str]) -> dict[str, str]:
    tags = {key.removeprefix("tags."): value for key, value in cells.items() if value}
    for column in _PACKED_TAGS:
        if column in tags:
            with suppress(InvalidInput):  # a user's own `tags` may hold anything
                tags |= parse_map(tags[column])
    return tags


def _has_use(tags: Mapping[str, str]) -> bool:
    return any(_TAG_VALUE.fullmatch(tags.get(key, "")) for key in _TELLING_KEYS)


def _is_bare(cells: Mapping[str, str]) -> bool:
    """Overpass lists the corners of outlines beside the objects that were asked for."""
    return "type" in cells and cells.keys() <= {"type", "id", "lat", "lon", "nodes"}


def _identity(cells: Mapping[str, str], tags: Mapping[str, str]) -> tuple[str, bool]:
    """The row's id, and whether that is OpenStreetMap's. A node and a way can share a number."""
    column = next((column for column in _IDS if cells.get(column)), "")
    text = cells.get(column, "").removesuffix(".0")
    if not text.isdigit():
        is_short = _SHORT_ID.fullmatch(text) and _has_use(tags)
        return text, bool(is_short or _FULL_ID.fullmatch(text))
    if column == "id" and "osm_id" in cells:  # so `id` is someone else's
        return text, False
    types = (_TYPE_NAMES.get(cells.get(name, "")) for name in _TYPES)
    kind = "way" if column == "osm_way_id" else next(filter(None, types), None)
    if column == "id" and cells.get("@id") != text:  # a name that any file may have
        has_tags = _has_use(tags) or any(name.startswith("tags") for name in cells)
        is_its_own = bool(kind) and (has_tags or _is_bare(cells))
    else:
        is_its_own = bool(kind) or _has_use(tags) or "@lat" in cells
    return f"{kind}/{text}" if kind and is_its_own else text, is_its_own


def _with_geometry(row: Row) -> Row:
    """Overpass gives a way as a list of points or as its bounds, unless asked for its centre."""
    cells = row.cells
    outline = cells.get("geometry", "")
    if outline.startswith("["):
        with suppress(ValueError, LookupError, TypeError):
            points = [[point["lon"], point["lat"]] for point in json.loads(outline) if point]
            is_area = points[0] == points[-1]
            kind, coordinates = ("Polygon", [points]) if is_area else ("LineString", points)
            cells["geometry"] = dumps({"type": kind, "coordinates": coordinates})
    elif not outline and all(column in cells for column in _BOUNDS):
        cells["geometry"] = "LINESTRING({} {}, {} {})".format(*(cells[c] for c in _BOUNDS))
    elif not outline and "center.lat" not in cells and cells.keys() & {"nodes", "members"}:
        return row._replace(problem="it has no position: end the Overpass query in `out center`")
    return row
