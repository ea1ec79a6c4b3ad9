"""Opens the messages of state.proto, which share one format version."""

from typing import TypeVar

from wherenext.errors import require_format
from wherenext.v1 import state_pb2 as state

FORMAT_VERSION = 1
Stored = TypeVar(
    "Stored",
    state.StoredWindow,
    state.StoredPlace,
    state.StoredPhrase,
    state.StoredWeather,
    state.StoredWeatherCalls,
    state.StoredCheckpoint,
)


def parse_stored(kind: type[Stored], value: bytes | None) -> Stored:
    """An absent value is an empty message."""
    if value is None:
        return kind(format_version=FORMAT_VERSION)
    stored = kind.FromString(value)
    require_format(kind.__name__, stored.format_version, FORMAT_VERSION)
    return stored
