"""The log and the store of whichever kind of system the settings describe."""

from wherenext.settings import Settings
from wherenext.storage.log import Log
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.store import Store
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.storage.store.valkey import ValkeyStore


def open_log(settings: Settings) -> Log:
    return SqliteLog(settings.log_file) if settings.log_file.exists() else KafkaLog(settings)


def open_store(settings: Settings) -> Store:
    return SqliteStore(settings.store_file) if settings.log_file.exists() else ValkeyStore(settings)
