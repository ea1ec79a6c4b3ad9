"""The log of embedded mode: one table."""

import asyncio
import math
import sqlite3
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from wherenext.common import clock
from wherenext.common.formats import Format
from wherenext.domain.kinds import INPUT_TOPICS, Topic
from wherenext.storage.log import ConsumedRecord, ProducedRecord
from wherenext.storage.sqlite import Database

LOG_FILE_FORMAT: Format[sqlite3.Connection] = Format("the SQLite log", migrations=())
_SCHEMA = (
    "CREATE TABLE log (position INTEGER PRIMARY KEY AUTOINCREMENT,"
    " topic TEXT, time INTEGER, key BLOB, value BLOB)",
    "CREATE TABLE applied (one INTEGER PRIMARY KEY, position INTEGER)",
    "INSERT INTO applied VALUES (1, 0)",
)
_IS_INPUT = f"topic IN {tuple(map(str, INPUT_TOPICS))}"
_UNAPPLIED = f"FROM log WHERE position > (SELECT position FROM applied) AND {_IS_INPUT}"
_BATCH = 1000

# Takes records, and a function that commits them.
Process = Callable[[Sequence[ConsumedRecord], Callable[[], Awaitable[None]]], Awaitable[None]]


class SqliteLog:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, LOG_FILE_FORMAT)
        self._appended = asyncio.Event()

    async def append(self, messages: Sequence[ProducedRecord]) -> None:
        now = clock.now()
        rows = [(str(topic), now, key, value) for topic, key, value in messages]
        insert = "INSERT INTO log (topic, time, key, value) VALUES (?, ?, ?, ?)"
        await self._database.write(lambda connection: connection.executemany(insert, rows).close())
        self._appended.set()

    async def read(self, topic: Topic, after: dict[int, int], limit: int) -> list[ConsumedRecord]:
        return self._select(
            "FROM log WHERE position > ? AND topic = ?", limit, after.get(0, 0), topic
        )

    async def spans(self, topic: Topic) -> dict[int, range]:
        query = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence"
        return {0: range(self._database.reader.execute(query).fetchone()[0])}

    async def offsets_after(self, topic: Topic, time: int) -> dict[int, int]:
        stop = (await self.spans(topic))[0].stop
        later = self._select("FROM log WHERE topic = ? AND time > ?", 1, topic, time)
        return {0: min(later[0].offset, stop) if later else stop}

    async def retention(self) -> float:
        return math.inf  # `expire` waits for the archive

    async def expire(self, archived: Mapping[Topic, Mapping[int, int]], before: int) -> None:
        limits = [(str(topic), offsets.get(0, 0), before) for topic, offsets in archived.items()]
        limits.append((str(Topic.DEAD_LETTERS), 2**62, before))
        delete = (
            "DELETE FROM log WHERE topic = ? AND position <= ? AND time < ?"
            f" AND (position <= (SELECT position FROM applied) OR NOT {_IS_INPUT})"
        )
        await self._database.write(
            lambda connection: connection.executemany(delete, limits).close()
        )

    async def backlog(self) -> int:
        return int(self._database.reader.execute(f"SELECT count(*) {_UNAPPLIED}").fetchone()[0])

    async def feed(self, process: Process) -> None:
        """Hands over the records that are not yet committed, until it is cancelled."""
        while True:
            self._appended.clear()
            if records := self._select(_UNAPPLIED, _BATCH):
                await process(records, partial(self._mark_applied, records[-1].offset))
            else:
                with suppress(TimeoutError):  # the trainer appends from another process
                    async with asyncio.timeout(1):  # wait_for can swallow a cancellation
                        await self._appended.wait()

    async def aclose(self) -> None:
        self._database.close()

    async def _mark_applied(self, position: int) -> None:
        update = "UPDATE applied SET position = ?"
        await self._database.write(
            lambda connection: connection.execute(update, [position]).close()
        )

    def _select(self, source: str, limit: int, *parameters: object) -> list[ConsumedRecord]:
        rows = self._database.reader.execute(
            f"SELECT topic, position, time, value {source} ORDER BY position LIMIT ?",
            (*parameters, limit),
        )
        return [
            ConsumedRecord(Topic(topic), 0, offset, time, value)
            for topic, offset, time, value in rows
        ]
