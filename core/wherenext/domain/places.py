"""A place in the store, and how its updates merge."""

from typing import Any

from wherenext.common import clock
from wherenext.domain import unverified
from wherenext.domain.codec import parse_stored
from wherenext.domain.keys import PLACE_PREFIX
from wherenext.domain.place_fields import PLACE_FIELDS, PlaceField, is_given
from wherenext.v1.resources_pb2 import Location, Place
from wherenext.v1.state_pb2 import StoredPlace

# The fields that an update sets together, by the time in StoredPlace that orders them.
_GROUPS = {
    field.set_at: [other for other in PLACE_FIELDS if other.set_at == field.set_at]
    for field in PLACE_FIELDS
}


def place_key(place_id: str) -> bytes:
    return PLACE_PREFIX + place_id.encode()


def counted_under_place(subject: str) -> dict[bytes, str]:
    """The id of the place whose visitors a check-in adds to, by its key in the store."""
    place_id = unverified.place_id_of(subject)
    return {place_key(place_id): place_id}


def parse_place(value: bytes | None) -> StoredPlace:
    return parse_stored(StoredPlace, value)


def update_time(update: Place, received: int) -> int:
    return clock.micros(update.update_time) if update.HasField("update_time") else received


def apply_update(stored: StoredPlace, update: Place, received: int) -> None:
    """The newest update of each group of fields wins, so the order of arrival does not matter."""
    time, place = update_time(update, received), stored.place
    place.place_id = update.place_id
    for set_at, fields in _GROUPS.items():
        lead = time - getattr(stored, set_at)
        if lead < 0 or not any(is_given(update, field) for field in fields):
            continue
        # At equal times the greater values win. For a flag that is true, which shows less.
        if lead or _values(update, fields) > _values(place, fields):
            setattr(stored, set_at, time)
            for field in fields:
                _copy(field, update, place)


def _values(place: Place, fields: list[PlaceField]) -> list[Any]:
    values = (getattr(place, field.name) for field in fields)
    return [(v.latitude, v.longitude) if isinstance(v, Location) else v for v in values]


def _copy(field: PlaceField, source: Place, target: Place) -> None:
    value = getattr(source, field.name)
    if field.type is Location:  # not CopyFrom, which would also keep a producer's unknown fields
        location = getattr(target, field.name)
        location.latitude, location.longitude = value.latitude, value.longitude
    else:
        setattr(target, field.name, value)
