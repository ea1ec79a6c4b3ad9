"""Copies the store into the archive, when the archiver begins on a log.

If an earlier log was lost, what it took after the archiver's last run is in the store alone. That
includes deletions and hides, which the next rebuild would undo.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pyarrow as pa

from wherenext.domain.keys import PHRASE_PREFIX, PLACE_PREFIX, WEATHER_PREFIX
from wherenext.domain.kinds import EVENT_KINDS, INPUT_TOPICS, EventKind, Topic
from wherenext.domain.phrases import ban_of, parse_phrase, phrase_key
from wherenext.domain.places import as_updates, parse_place, place_id_at
from wherenext.domain.weather import as_observations, parse_weather
from wherenext.domain.window import Window
from wherenext.errors import Damaged
from wherenext.storage.archive import Archive
from wherenext.storage.archive_tables import as_table
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.store import Store
from wherenext.trainer.archiver.merge import add_rows

_ROWS_AT_ONCE = 1_000_000


async def salvage(store: Store, archive: Archive) -> None:
    # A lifted ban is stored without its text, which the archive has if it matters.
    banned = {phrase_key(folded): folded for folded in archive.removals().bans}
    readers: dict[bytes, Callable[[DecodedBatch, bytes, bytes], None]] = {
        PLACE_PREFIX: _add_place,
        PHRASE_PREFIX: partial(_add_ban, banned),
        WEATHER_PREFIX: _add_weather,
        **{kind.window_prefix: partial(_add_window, kind) for kind in EVENT_KINDS},
    }
    unwritten: dict[Topic, list[pa.Table]] = {topic: [] for topic in INPUT_TOPICS}
    for prefix, add in readers.items():
        async for page in store.scan(prefix):
            batch = DecodedBatch()
            for key, value in page:
                with suppress(Damaged):
                    add(batch, key, value)
            for topic, tables in unwritten.items():
                tables.append(as_table(topic, batch))
                if sum(map(len, tables)) >= _ROWS_AT_ONCE:
                    add_rows(archive, topic, pa.concat_tables(tables))
                    tables.clear()
    for topic, tables in unwritten.items():
        if tables:
            add_rows(archive, topic, pa.concat_tables(tables))


def _add_window(kind: EventKind, batch: DecodedBatch, key: bytes, value: bytes) -> None:
    user, window = key.removeprefix(kind.window_prefix), Window.decode(value)
    batch.events[kind][user] = window.events
    batch.add_event_deletions(kind, user, window.deletions.items())
    if window.cutoff.last_date:
        batch.add_deletion(user, window.cutoff)


def _add_place(batch: DecodedBatch, key: bytes, value: bytes) -> None:
    stored = parse_place(value)
    batch.places += as_updates(stored)
    if stored.deletion_micros:
        batch.add_place_deletion(place_id_at(key), stored.deletion_micros)


def _add_ban(banned: dict[bytes, str], batch: DecodedBatch, key: bytes, value: bytes) -> None:
    stored = parse_phrase(value)
    if folded := stored.banned_text or banned.get(key):
        batch.add_ban(folded, ban_of(stored))


def _add_weather(batch: DecodedBatch, _: bytes, value: bytes) -> None:
    batch.weather += as_observations(parse_weather(value))
