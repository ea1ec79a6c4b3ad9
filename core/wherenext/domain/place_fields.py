"""The fields of a place, declared once.

Merging, validation, the archive, data folders and answers all work from this table, and a test
compares it with the Place message. So a new field is added here and to the protos.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from wherenext.v1.resources_pb2 import Location, Place


class PlaceField(NamedTuple):
    name: str  # in Place
    type: type  # str, list or dict (of texts); or bool, float or Location, which may be unset
    is_shown: bool = True  # in answers
    aliases: str = ""  # other usual names of its column in users' files, in order of preference

    @property
    def can_be_cleared(self) -> bool:
        return self.type not in (bool, Location)


# A field's position is stored, so new ones go last. A flag that is true shows less.
PLACE_FIELDS = (
    PlaceField("name", str, aliases="placename venuename title namesprimary displayname"),
    PlaceField(
        "category",
        str,
        aliases="venuecategory placecategory categoryname maincategory primarycategory"
        " categoriesprimary amenity shop tourism leisure placetype venuetype type kind",
    ),
    PlaceField("location", Location),
    PlaceField("private", bool, is_shown=False, aliases="isprivate"),
    PlaceField("hidden", bool, is_shown=False, aliases="ishidden permanentlyclosed"),
    PlaceField("categories", list, aliases="othercategories subcategory fsqcategorylabels types"),
    PlaceField("brand", str, aliases="brandname chain chainname"),
    PlaceField("address", str, aliases="fulladdress formattedaddress streetaddress address1"),
    PlaceField("other_names", list, aliases="aliases alias altnames altname alternatenames"),
    PlaceField("opening_hours", str, aliases="hours openhours businesshours openingtimes"),
    PlaceField("prominence", float, is_shown=False),
    PlaceField("attributes", dict),
    PlaceField("merged_into", str, is_shown=False, aliases="duplicateof"),
)
FIELD_NUMBERS = {field.name: number for number, field in enumerate(PLACE_FIELDS)}


def _columns(field: PlaceField) -> dict[str, type]:
    if field.type is Location:
        return {"latitude": float, "longitude": float}
    return {field.name: str if field.type in (list, dict) else field.type}


# A place as a flat row, besides its id and its time: each column's type, by its name. A list or a
# map is JSON there.
PLACE_COLUMNS = {name: kind for field in PLACE_FIELDS for name, kind in _columns(field).items()}


def set_fields(place: Place) -> list[tuple[PlaceField, Any]]:
    """Those that are not empty or unset, with their values."""
    return [
        (PLACE_FIELDS[FIELD_NUMBERS[each.name]], value)
        for each, value in place.ListFields()
        if each.name in FIELD_NUMBERS
    ]


def given_fields(update: Place) -> list[PlaceField]:
    """Those that it sets or clears."""
    cleared = (PLACE_FIELDS[FIELD_NUMBERS[name]] for name in update.clear_fields)
    return [*(field for field, _ in set_fields(update)), *cleared]


def comparable(place: Place, field: PlaceField) -> Any:
    """The field's value, in a form that can be ordered."""
    value = getattr(place, field.name)
    if field.type is Location:
        return value.latitude, value.longitude
    if field.type is float:
        return place.HasField(field.name), value  # type: ignore[arg-type]
    return sorted(value.items()) if field.type is dict else field.type(value)


def copy_field(field: PlaceField, source: Place, target: Place) -> None:
    name: Any = field.name
    value = getattr(source, name)
    target.ClearField(name)
    if field.type is Location:  # not CopyFrom, which would also keep a producer's unknown fields
        location = getattr(target, name)
        location.latitude, location.longitude = value.latitude, value.longitude
    elif field.type in (list, dict):
        getattr(target, name).MergeFrom(value)
    elif field.type is str or source.HasField(name):
        setattr(target, name, value)


_EMPTY_ROW = {name: "" if kind is str else None for name, kind in PLACE_COLUMNS.items()}


def to_row(place: Place) -> list[Any]:
    """In the order of PLACE_COLUMNS. What is unset is None, and what is empty is an empty text."""
    row = _EMPTY_ROW.copy()
    for field, value in set_fields(place):
        if field.type is Location:
            row["latitude"], row["longitude"] = value.latitude, value.longitude
        elif field.type in (list, dict):
            row[field.name] = json.dumps(field.type(value), ensure_ascii=False, sort_keys=True)
        else:
            row[field.name] = value
    return list(row.values())


def from_row(row: Mapping[str, Any], **others: Any) -> Place:
    """`row` has PLACE_COLUMNS, and `others` are further fields of the Place."""
    given = {
        field.name: json.loads(value) if field.type in (list, dict) else value
        for field in PLACE_FIELDS
        if (value := row.get(field.name)) not in ("", None)
    }
    if row["latitude"] is not None:
        given["location"] = Location(latitude=row["latitude"], longitude=row["longitude"])
    return Place(**given, **others)


def shown_fields(place: Place) -> dict[str, Any]:
    """What an answer says of a place, as arguments for the answer's message."""
    shown = {field.name: value for field, value in set_fields(place) if field.is_shown}
    return {"place_id": place.place_id, **shown}
