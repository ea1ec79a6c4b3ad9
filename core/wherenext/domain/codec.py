"""Opens the messages of state.proto, each of which has its own format version.

An older value is migrated whenever it is read, and is stored as the current version when it next
changes. So an upgrade never has to pass over the whole store.
"""

from typing import Any, TypeVar

from google.protobuf.message import DecodeError

from wherenext.common.formats import Format, unchanged
from wherenext.errors import Damaged
from wherenext.v1 import state_pb2 as state

Stored = TypeVar(
    "Stored",
    state.StoredWindow,
    state.StoredPlace,
    state.StoredPhrase,
    state.StoredWeather,
    state.StoredWeatherCalls,
    state.StoredCheckpoint,
    state.StoredRoster,
    state.StoredRepairs,
)


def state_zeros(message: Any, field: str) -> None:
    """Version 1 of each format left a location's coordinate out where it was 0."""
    if message.HasField(field):
        location = getattr(message, field)
        location.latitude, location.longitude = location.latitude, location.longitude


def _with_a_time_for_each_field(stored: state.StoredPlace) -> state.StoredPlace:
    if stored.HasField("place"):
        details = [stored.details_micros] * 3  # name, category and location
        stored.set_micros.extend([*details, stored.private_micros, stored.hidden_micros])
    if stored.place.HasField("location"):
        state_zeros(stored.place, "location")
        stored.anchor.CopyFrom(stored.place.location)
        stored.stay.first_micros = stored.details_micros
    stored.details_micros = stored.private_micros = stored.hidden_micros = 0
    return stored


def _taken_to_hold_the_archive(stored: state.StoredCheckpoint) -> state.StoredCheckpoint:
    stored.holds_archive = bool(stored.run_id)  # unless a rebuild was under way
    return stored


def _without_visit_times(stored: state.StoredCheckpoint) -> state.StoredCheckpoint:
    stored.lacks_visit_times = True
    return stored


# A migration takes the message and returns it.
STATE_FORMATS: dict[type, Format[Any]] = {
    state.StoredWindow: Format("a window", migrations=(unchanged, unchanged)),
    state.StoredPlace: Format(
        "a stored place", migrations=(_with_a_time_for_each_field, unchanged)
    ),
    state.StoredPhrase: Format("a stored phrase", migrations=(unchanged,)),
    state.StoredWeather: Format("a day's weather", migrations=()),
    state.StoredWeatherCalls: Format("the count of weather calls", migrations=()),
    state.StoredCheckpoint: Format(
        "a checkpoint", migrations=(_taken_to_hold_the_archive, _without_visit_times)
    ),
    state.StoredRoster: Format("a roster of keys", migrations=()),
    state.StoredRepairs: Format("the list of repairs", migrations=()),
}


def new_stored(message_type: type[Stored], **fields: Any) -> Stored:
    return message_type(format_version=STATE_FORMATS[message_type].version, **fields)


def parse_stored(message_type: type[Stored], value: bytes | None) -> Stored:
    """An absent value is an empty message."""
    if value is None:
        return new_stored(message_type)
    stored_format = STATE_FORMATS[message_type]
    try:
        stored = message_type.FromString(value)
    except DecodeError:
        raise Damaged(f"{stored_format.name} is damaged") from None
    if stored.format_version != stored_format.version:
        stored = stored_format.upgrade(stored, stored.format_version)
        stored.format_version = stored_format.version
    return stored


def parse_or_reset(message_type: type[Stored], value: bytes | None) -> Stored:
    """For bookkeeping that can start again from nothing if it is damaged."""
    try:
        return parse_stored(message_type, value)
    except Damaged:
        return new_stored(message_type)


def encode(stored: state.StoredPlace | state.StoredPhrase) -> bytes:
    """Equal values give equal bytes, though a map's entries have no order."""
    return stored.SerializeToString(deterministic=True)


def encode_unless_empty(stored: state.StoredPlace | state.StoredPhrase) -> bytes | None:
    """None deletes the key, so that nothing is left of what only deleted users knew."""
    for field, value in stored.ListFields():
        if isinstance(value, state.StoredCrowd) and not value.hashes:
            stored.ClearField(field.name)  # type: ignore[arg-type]
    return encode(stored) if len(stored.ListFields()) > 1 else None
