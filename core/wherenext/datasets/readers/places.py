"""Reads places from a file in no published schema, or from the columns of check-ins."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import polars as pl

from wherenext.datasets.readers.cells import Cells
from wherenext.datasets.readers.columns import ATTRIBUTE, DAYS, Columns, Layout, plain
from wherenext.datasets.readers.geometry import ids_by_position, read_known_position
from wherenext.datasets.readers.hours import as_osm_hours, hours_of_days
from wherenext.datasets.readers.json_cells import (
    NO_TEXT,
    dumps,
    json_list,
    json_map,
    list_of,
)
from wherenext.datasets.readers.lists import parse_list, parse_map
from wherenext.datasets.readers.table import LINE, PROBLEM
from wherenext.datasets.readers.times import read_times
from wherenext.domain.dwellings import is_dwelling
from wherenext.domain.place_fields import PLACE_COLUMNS, PLACE_FIELDS

_TYPES = {str: pl.String, float: pl.Float64, bool: pl.Boolean}
# `is_published` marks a row of a published catalogue.
SCHEMA: dict[str, Any] = {
    "place_id": pl.String,
    **{name: _TYPES[kind] for name, kind in PLACE_COLUMNS.items()},
    "update_time": pl.Int64,
    "is_published": pl.Boolean,
}
MOST_REVIEWS = 5000  # at which a place's prominence is 1

_TRANSLATION = re.compile(r"(?i)names?[.:][a-z]{2,3}([-_]\w+)?|name[_ ](?!id|no)[a-z]{2}")
_CATEGORY_TAGS = ("amenity", "shop", "tourism", "leisure")
_DWELLING_TAGS = {"building": "building", "socialfacility": "social facility"}
_ADDRESS_PARTS = ("house_number", "street", "city", "region", "postcode")
# A list that is JSON of texts already, as `convert` writes it, and likewise a map.
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt])*"'
_JSON: dict[type, str] = {
    list: rf"^\[{_STRING}(?:, ?{_STRING})*\]$",
    dict: rf"^\{{{_STRING}: ?{_STRING}(?:, ?{_STRING}: ?{_STRING})*\}}$",
}


def further_columns(found: Columns, header: Sequence[str], layout: Layout) -> Columns:
    """Adds those that feed a field together: translations, tags and single attributes."""
    found, used = dict(found), {column for columns in found.values() for column in columns}
    free = [column for column in header if column not in used and not layout.is_ignored(column)]
    if translations := sorted(filter(_TRANSLATION.fullmatch, free)):
        found["translations"] = translations
        found.setdefault("name", sorted(translations, key=lambda name: not name.endswith("en")))
    if "category" in found and plain(found["category"][0]) in _CATEGORY_TAGS:
        found["category"] = found["category"] + [c for c in free if plain(c) in _CATEGORY_TAGS]
    if tags := [column for column in free if plain(column) in _DWELLING_TAGS]:
        found["dwelling"] = tags
    found |= {column: [column] for column in free if column.startswith(ATTRIBUTE)}
    used = {column for columns in found.values() for column in columns}
    return found | {ATTRIBUTE + c: [c] for c in header if layout.is_kept(c, c in used)}


def read_places(cells: Cells) -> pl.DataFrame:
    return as_places(cells, read_fields(cells))


def read_fields(cells: Cells) -> dict[str, pl.Expr]:
    fields = {"place_id": cells.text("place_id"), **read_known_position(cells)}
    for name, kind, *_ in PLACE_FIELDS:
        if not cells.has(name) or name not in PLACE_COLUMNS:
            fields.setdefault(name, NO_TEXT)
        elif kind in (list, dict):
            fields[name] = _json_cells(cells, cells.text(name), kind)
        else:
            fields[name] = {bool: cells.flag, float: cells.number, str: cells.text}[kind](name)
    if cells.has("update_time"):
        fields["update_time"] = read_times(cells, "update_time")
    if cells.source.is_literal:
        return fields
    if cells.has("translations"):
        names = map(cells.column, cells.source.columns["translations"])
        others = list_of(fields["other_names"])
        fields["other_names"] = json_list(others, *names, without=fields["name"])
    if any(map(cells.has, _ADDRESS_PARTS)):
        number, street, *town = map(cells.text, _ADDRESS_PARTS)
        line = pl.concat_str(number, street, separator=" ", ignore_nulls=True).replace("", None)
        fields["address"] = one_line(pl.coalesce(fields["address"], line), *town)
    if cells.has(reviews := f"{ATTRIBUTE}review_count") and not cells.has("prominence"):
        counts = cells.token(reviews).str.replace_all(r"\.0$|[,. '\u{a0}\u{202f}]", "")
        fields["prominence"] = prominence_of(counts.cast(pl.UInt64, strict=False))
    fields["address"] = fields["address"].str.replace_all(r",?\s*[\r\n]\s*", ", ")
    hours = cells.parsed(fields["opening_hours"], as_osm_hours, pl.String)
    fields["opening_hours"] = pl.coalesce(hours, read_week(cells, list(map(cells.text, DAYS))))
    fields["attributes"] = json_map(single_attributes(cells), fields["attributes"])
    return fields | _categories(cells, fields["category"], fields["categories"])


def as_places(cells: Cells, fields: dict[str, pl.Expr]) -> pl.DataFrame:
    """In SCHEMA, with nulls for the fields that are not given."""
    places = cells.select(**{n: fields.get(n, pl.lit(None)).cast(t) for n, t in SCHEMA.items()})
    is_unnamed = pl.col("place_id").is_null() & pl.col("latitude").is_not_null()
    if cells.source.table.has_features and (unnamed := places.filter(is_unnamed)).height:
        ids = pl.when(is_unnamed).then(ids_by_position(cells, places))
        places = places.with_columns(pl.coalesce("place_id", ids))
        what = "features with no id, which take their position for one"
        cells.source.report.tally(what, unnamed.height, f"line {unnamed[LINE][0]}")
    return places


def require_place(places: pl.DataFrame) -> pl.DataFrame:
    """Rejects rows that Publish would take, but that in a file are surely mistakes."""
    flags = pl.any_horizontal(pl.col("private", "hidden").is_not_null())
    details = pl.any_horizontal(pl.col("name", "category").is_not_null())
    is_update = pl.col("merged_into").is_not_null() | (flags & ~details)
    reason = pl.lit("latitude and longitude are required, unless the row sets only flags")
    problem = pl.when(pl.col("latitude").is_null() & ~is_update).then(reason)
    is_total = pl.col("place_id").str.contains("^(Grand )?(Total|TOTAL)$") & ~details
    total = pl.when(is_total).then(pl.lit("it is a row of totals"))
    return places.with_columns(pl.coalesce(PROBLEM, total, problem))


def single_attributes(cells: Cells) -> dict[str, pl.Expr]:
    names = (name for name in cells.source.columns if name.startswith(ATTRIBUTE))
    return {name.removeprefix(ATTRIBUTE): cells.text(name) for name in names}


def one_line(street: pl.Expr, city: pl.Expr, region: pl.Expr, postcode: pl.Expr) -> pl.Expr:
    """A street line that ends in its town, or holds its postcode, is whole already."""
    tail = pl.concat_str(region, postcode, separator=" ", ignore_nulls=True).replace("", None)
    line = pl.concat_str(street, city, tail, separator=", ", ignore_nulls=True).replace("", None)
    has_town = (street + ",").str.contains(", " + city + ",", literal=True)
    has_code = street.str.contains(" " + postcode, literal=True) & (postcode.str.len_chars() > 3)
    return pl.when(has_town | has_code).then(street).otherwise(line)


def prominence_of(reviews: pl.Expr) -> pl.Expr:
    """By the logarithm, as a few places have most of the reviews."""
    return (reviews.log1p() / pl.lit(MOST_REVIEWS).log1p()).clip(0, 1).round(3)


def _json_cells(cells: Cells, texts: pl.Expr, kind: type) -> pl.Expr:
    parse = parse_list if kind is list else parse_map
    texts = pl.lit(cells.series(texts))
    is_json = pl.lit(cells.series(texts.str.contains(_JSON[kind])))
    others = cells.parsed(
        pl.when(~is_json).then(texts), lambda t: dumps(v) if (v := parse(t)) else None, pl.String
    )
    return pl.when(is_json).then(texts).otherwise(others)


def _categories(cells: Cells, main: pl.Expr, further: pl.Expr) -> dict[str, pl.Expr]:
    """A main category that is a list gives its first item, as do the further ones without it."""
    is_list = main.str.contains(r"^[\[{]")
    listed = read_list(cells, pl.when(is_list).then(main))
    main = pl.when(is_list).then(listed.list.first()).otherwise(main)
    dwellings = [
        cells.parsed(plain(column) + "=" + cells.column(column), _dwelling, pl.String)
        for column in cells.source.columns.get("dwelling", ())
    ]
    others = pl.lit(cells.series(pl.concat_list(listed, list_of(further), *dwellings)))
    if not cells.has("category"):
        main = others.list.drop_nulls().list.first()
    return {"category": main, "categories": json_list(others, without=main)}


@lru_cache(maxsize=4096)
def _dwelling(tag: str) -> str | None:
    """For an OpenStreetMap tag such as `building=house`, but not for a building's name."""
    key, _, value = tag.partition("=")
    is_tag = re.fullmatch("[a-z_]+", value) and is_dwelling(f"{_DWELLING_TAGS[key]}={value}")
    return "dwelling" if is_tag else None


def read_week(cells: Cells, days: Sequence[pl.Expr]) -> pl.Expr:
    """Opening hours, from those of each day."""
    week = pl.concat_str([day.fill_null("") for day in days], separator="\x1f")
    return cells.parsed(week, lambda text: hours_of_days(text.split("\x1f")), pl.String)


def read_list(cells: Cells, texts: pl.Expr) -> pl.Expr:
    return list_of(_json_cells(cells, texts, list))
