"""The log and the store of the backend that the settings name."""

from pathlib import Path

from wherenext.errors import InvalidInput
from wherenext.settings import Settings
from wherenext.storage.log import Log
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.store import Store
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.storage.store.valkey import ValkeyStore


def open_log(settings: Settings) -> Log:
    if settings.backend == "stack":
        return KafkaLog(settings)
    return SqliteLog(_existing(settings.log_file))


def open_store(settings: Settings) -> Store:
    if settings.backend == "stack":
        return ValkeyStore(settings)
    return SqliteStore(_existing(settings.store_file))


def _existing(path: Path) -> Path:
    """Opening a missing file would make an empty one, and answers from that would look right."""
    if not path.exists():
        raise InvalidInput(f"there is no {path}: pass the --home of `wherenext serve` or `demo`")
    return path
