"""The businesses of the Yelp Open Dataset."""

import re

import polars as pl

from wherenext.datasets.readers.cells import Cells
from wherenext.datasets.readers.columns import ATTRIBUTE, DAYS
from wherenext.datasets.readers.json_cells import json_list, json_map
from wherenext.datasets.readers.lists import parse_map
from wherenext.datasets.readers.places import one_line, prominence_of, read_list, read_week

NAME = "Yelp's businesses"
MARKS = [{"business_id", "is_open", "categories", "latitude", "longitude"}]
_ADDRESS = ("address", "city", "state", "postal_code")
_HOURS = [f"hours.{day.title()}" for day in DAYS]
_FIELDS = {
    "business_id": "place_id",
    "name": "name",
    "categories": "category",
    "is_open": "hidden",
    **dict.fromkeys(_ADDRESS, "address"),
    **dict.fromkeys(_HOURS, "opening_hours"),
    **dict.fromkeys(("stars", "review_count"), "attributes"),
}
# Categories come in no order, so the main one is the first that is not among the broadest.
_BROAD = """Active Life, Arts & Entertainment, Automotive, Beauty & Spas, Education,
Event Planning & Services, Financial Services, Food, Health & Medical, Home Services,
Hotels & Travel, Local Flavor, Local Services, Mass Media, Nightlife, Pets, Professional Services,
Public Services & Government, Real Estate, Religious Organizations, Restaurants,
Shopping""".replace("\n", " ").split(", ")
# The names that OpenStreetMap's attributes have, where they mean the same.
_ATTRIBUTES = {
    "RestaurantsPriceRange2": "price",
    "RestaurantsTakeOut": "takeaway",
    "RestaurantsDelivery": "delivery",
    "RestaurantsReservations": "reservation",
    "WheelchairAccessible": "wheelchair",
    "DriveThru": "drive_through",
    "DogsAllowed": "dog",
    "WiFi": "wifi",
}
_VALUES = {"true": "yes", "false": "no"}


def field_of(column: str) -> str | None:
    return "attributes" if column.startswith(ATTRIBUTE) else _FIELDS.get(column)


def read(cells: Cells) -> dict[str, pl.Expr]:
    column = cells.column
    kinds = pl.lit(cells.series(read_list(cells, column("categories"))))
    narrow = kinds.list.eval(pl.element().filter(~pl.element().is_in(_BROAD)))
    main = pl.coalesce(narrow.list.first(), kinds.list.first())
    attributes = {"rating": column("stars"), "review_count": column("review_count")}
    for each in cells.frame.columns:
        if each.startswith(ATTRIBUTE):
            attributes[_name(each.removeprefix(ATTRIBUTE))] = cells.parsed(
                column(each), _value, pl.String
            )
    stars, reviews = (column(c).cast(pl.Float64, strict=False) for c in ("stars", "review_count"))
    return {
        "place_id": column("business_id"),
        "name": column("name"),
        "category": main,
        "categories": json_list(kinds, without=main),
        "address": one_line(*map(column, _ADDRESS)),
        "opening_hours": read_week(cells, list(map(column, _HOURS))),
        "attributes": json_map(attributes),
        "prominence": (prominence_of(reviews) * (0.5 + stars.fill_null(3) / 10))
        .clip(0, 1)
        .round(3),
        "hidden": column("is_open").str.to_lowercase().is_in(["0", "false"]),
    }


def _name(attribute: str) -> str:
    words = re.sub("^(Restaurants|Business)", "", attribute)
    return _ATTRIBUTES.get(attribute) or re.sub("(?<=[a-z])(?=[A-Z])", "_", words).lower()


def _value(text: str) -> str | None:
    """They are in Python's spelling: `u'free'`, `True`, `None` or `{'street': True}`."""
    if text.startswith("{"):
        return ";".join(key for key, value in parse_map(text).items() if value == "true") or None
    return None if text == "None" else _VALUES.get(text.lower(), re.sub("^u?'|'$", "", text))
