"""Foursquare OS Places."""

import polars as pl

from wherenext.datasets.readers.cells import Cells
from wherenext.datasets.readers.json_cells import json_list, json_map
from wherenext.datasets.readers.places import one_line, read_list

NAME = "Foursquare OS Places"
MARKS = [{"fsq_place_id", "fsq_category_labels", "latitude", "longitude"}]
_ADDRESS = ("address", "locality", "region", "postcode")
_CONTACTS = {"phone": "tel"} | {
    name: name for name in ("website", "email", "facebook_id", "instagram", "twitter")
}
field_of = {
    "fsq_place_id": "place_id",
    "name": "name",
    "fsq_category_labels": "category",
    **dict.fromkeys(_ADDRESS, "address"),
    **dict.fromkeys(_CONTACTS.values(), "attributes"),
    "date_closed": "hidden",
    **dict.fromkeys(("date_created", "date_refreshed"), "prominence"),
    "unresolved_flags": "private",
}.get


def read(cells: Cells) -> dict[str, pl.Expr]:
    column = cells.column
    # Each label is a path, as "Dining and Drinking > Bakery". Its last level is the category.
    paths = read_list(cells, column("fsq_category_labels"))
    levels = paths.list.eval(pl.element().str.split(" > ").list.reverse().explode())
    levels = pl.lit(cells.series(levels))
    contacts = {name: column(each) for name, each in _CONTACTS.items()}
    created, refreshed = (
        column(each).str.head(10).str.to_date("%Y-%m-%d", strict=False)
        for each in ("date_created", "date_refreshed")
    )
    # The data has no visits. A place that was still confirmed after many years is established.
    years = ((refreshed - created).dt.total_days() / 365).clip(0, 10)
    signs = [*contacts.values(), column("address"), levels.list.first()]
    known = pl.sum_horizontal(0.05, 0.03 * years, *(0.05 * sign.is_not_null() for sign in signs))
    reports = column("unresolved_flags")  # by users, and not yet checked
    is_doubted = reports.str.contains("closed|duplicate|delete|doesnt_exist|inappropriate")
    closed = column("date_closed").is_not_null()
    return {
        "place_id": column("fsq_place_id"),
        "name": column("name"),
        "category": levels.list.first(),
        "categories": json_list(levels, without=levels.list.first()),
        "address": one_line(*map(column, _ADDRESS)),
        "attributes": json_map(contacts),
        "prominence": pl.when(is_doubted).then(0.0).otherwise(known.round(3)),
        "private": pl.when(reports.str.contains("privatevenue")).then(True),
        "hidden": pl.when(pl.lit("date_closed" in cells.source.table.columns)).then(closed),
    }
