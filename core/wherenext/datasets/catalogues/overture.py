"""Overture Maps' places, as GeoParquet or GeoJSON."""

import polars as pl

from wherenext.datasets.readers.cells import Cells
from wherenext.datasets.readers.json_cells import json_list, json_map
from wherenext.datasets.readers.places import one_line, read_list

NAME = "Overture's places"
# Releases have had `categories.main`, then `categories.primary`, and then `taxonomy`.
_MAIN = ("taxonomy.primary", "categories.primary", "categories.main", "basic_category")
_FURTHER = ("taxonomy.hierarchy", "taxonomy.alternates", "categories.alternate")
_CONTACTS = {"website": "websites", "phone": "phones", "email": "emails", "social": "socials"}
MARKS = [{"id", "names.primary", main} for main in _MAIN]
_FIELDS = {
    "id": "place_id",
    "names.primary": "name",
    "names.rules": "other_names",
    **dict.fromkeys(_MAIN, "category"),
    **dict.fromkeys(_FURTHER, "categories"),
    "brand.names.primary": "brand",
    "addresses": "address",
    "operating_status": "hidden",
    **dict.fromkeys(("confidence", "sources", "brand.wikidata"), "prominence"),
    **dict.fromkeys(_CONTACTS.values(), "attributes"),
}
_ADDRESS = dict.fromkeys(("freeform", "locality", "region", "postcode"), pl.String)


def field_of(column: str) -> str | None:
    return "other_names" if column.startswith("names.common") else _FIELDS.get(column)


def read(cells: Cells) -> dict[str, pl.Expr]:
    column = cells.column
    name, brand = column("names.primary"), column("brand.names.primary")
    mains = [column(each).str.replace_all("_", " ") for each in _MAIN]
    further = [read_list(cells, column(each).str.replace_all("_", " ")) for each in _FURTHER]
    further[0] = further[0].list.reverse()  # from the specific to the general
    # Parquet has the translations in one map, and JSON has a column for each.
    translations = sorted(c for c in cells.frame.columns if c.startswith("names.common."))
    common, rules = (read_list(cells, column(each)) for each in ("names.common", "names.rules"))
    names = common, *map(column, translations), rules
    other_names = pl.lit(cells.series(json_list(*names, without=name)))
    contacts = {
        key: pl.lit(cells.series(read_list(cells, column(each)).list.first()))
        for key, each in _CONTACTS.items()
    }
    is_list = column("addresses").str.contains(r'^\[(\{"|\{\}|null)')
    cells.reject(~is_list, "addresses is not a list of objects")
    addresses = (
        pl.when(is_list).then(column("addresses")).str.json_decode(pl.List(pl.Struct(_ADDRESS)))
    )
    address = pl.lit(cells.series(addresses.list.first()))
    street, city, region, postcode = (address.struct.field(n).replace("", None) for n in _ADDRESS)
    confidence, status = (
        column("confidence").cast(pl.Float64, strict=False),
        column("operating_status"),
    )
    # Overture's own additions are listed as sources too, and are no sign of being known.
    sources = column("sources").str.extract_all(r'"dataset": ?"[^"]*"').list.unique().list.len()
    sources -= column("sources").str.contains(r'"dataset": ?"Overture"')
    signs = [
        (0.15, (sources.cast(pl.Int64) - 1).clip(0, 2)),
        (0.1, brand.is_not_null()),
        (0.05, column("brand.wikidata").is_not_null()),
        (0.1, other_names.is_not_null()),
        *((0.05, contact.is_not_null()) for contact in contacts.values()),
    ]
    known = pl.sum_horizontal(0.25, *(weight * sign.cast(pl.Float64) for weight, sign in signs))
    return {
        "place_id": column("id"),
        "name": name,
        "category": (main := pl.coalesce(mains)),
        "categories": json_list(*further, *mains, without=main),
        "brand": brand,
        "address": one_line(street, city, region.str.replace(r"^[A-Z]{2}-", ""), postcode),
        "other_names": other_names,
        "attributes": json_map(contacts),
        # `confidence` is that the place exists, and is 0 for one that is known not to.
        "prominence": (confidence.fill_null(0.7) ** 2 * known).clip(0, 1).round(3),
        "hidden": pl.when(confidence == 0).then(True).otherwise(status.str.contains("closed")),
    }
