"""Opens the messages of state.proto, each of which has its own format version.

An older value is migrated whenever it is read, and is stored as the current version when it next
changes. So an upgrade never has to pass over the whole store.
"""

from typing import Any, TypeVar

from wherenext.common.formats import Format
from wherenext.v1 import state_pb2 as state

Stored = TypeVar(
    "Stored",
    state.StoredWindow,
    state.StoredPlace,
    state.StoredPhrase,
    state.StoredWeather,
    state.StoredWeatherCalls,
    state.StoredCheckpoint,
)

# A migration takes the message and returns it.
STATE_FORMATS: dict[type, Format[Any]] = {
    state.StoredWindow: Format("a window", migrations=()),
    state.StoredPlace: Format("a stored place", migrations=()),
    state.StoredPhrase: Format("a stored phrase", migrations=()),
    state.StoredWeather: Format("a day's weather", migrations=()),
    state.StoredWeatherCalls: Format("the count of weather calls", migrations=()),
    state.StoredCheckpoint: Format("a checkpoint", migrations=()),
}


def new_stored(message_type: type[Stored], **fields: Any) -> Stored:
    return message_type(format_version=STATE_FORMATS[message_type].version, **fields)


def parse_stored(message_type: type[Stored], value: bytes | None) -> Stored:
    """An absent value is an empty message."""
    if value is None:
        return new_stored(message_type)
    stored, stored_format = message_type.FromString(value), STATE_FORMATS[message_type]
    if stored.format_version != stored_format.version:
        stored = stored_format.upgrade(stored, stored.format_version)
        stored.format_version = stored_format.version
    return stored
