"""The fields of a place, declared once.

Merging, validation, the archive, data folders and answers all work from this table, and a test
compares it with the Place message. So a new field is added here and to the protos.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from wherenext.v1.resources_pb2 import Location, Place


class PlaceField(NamedTuple):
    name: str  # in Place
    type: type  # str, bool (which may be unset) or Location
    is_shown: bool = True  # in answers
    aliases: str = ""  # other usual names of its column in users' files, in order of preference


# A field's position is stored, so new ones go last. A flag that is true shows less.
PLACE_FIELDS = (
    PlaceField("name", str, aliases="placename venuename title"),
    PlaceField(
        "category",
        str,
        aliases="venuecategory placecategory categoryname amenity shop tourism leisure",
    ),
    PlaceField("location", Location),
    PlaceField("private", bool, is_shown=False, aliases="isprivate"),
    PlaceField("hidden", bool, is_shown=False, aliases="ishidden"),
)


def _columns(field: PlaceField) -> dict[str, type]:
    if field.type is Location:
        return {"latitude": float, "longitude": float}
    return {field.name: field.type}


# A place as a flat row, besides its id and its time: each column's type, by its name.
PLACE_COLUMNS = {name: kind for field in PLACE_FIELDS for name, kind in _columns(field).items()}


def is_given(place: Place, field: PlaceField) -> bool:
    if field.type is str:
        return bool(getattr(place, field.name)) or field.name in place.clear_fields
    return place.HasField(field.name)  # type: ignore[arg-type]


def to_row(place: Place) -> list[Any]:
    """In the order of PLACE_COLUMNS. A flag or a location that is not given is None."""
    row: list[Any] = []
    for field in PLACE_FIELDS:
        value = getattr(place, field.name)
        if field.type is Location:
            row += (value.latitude, value.longitude) if is_given(place, field) else (None, None)
        else:
            row.append(value if field.type is str or is_given(place, field) else None)
    return row


def from_row(row: Mapping[str, Any], **others: Any) -> Place:
    """`row` has PLACE_COLUMNS, and `others` are further fields of the Place."""
    given = {field.name: row[field.name] for field in PLACE_FIELDS if field.type is not Location}
    if row["latitude"] is not None:
        given["location"] = Location(latitude=row["latitude"], longitude=row["longitude"])
    return Place(**given, **others)


def shown_fields(place: Place) -> dict[str, Any]:
    """What an answer says of a place, as arguments for the answer's message."""
    shown = {field.name: getattr(place, field.name) for field in PLACE_FIELDS if field.is_shown}
    return {"place_id": place.place_id, **shown}
