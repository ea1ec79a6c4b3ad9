"""The store of embedded mode."""

import sqlite3
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from wherenext.common.formats import Format
from wherenext.storage.sqlite import Database
from wherenext.storage.store import Change, Checkpoint, Write

STORE_FILE_FORMAT: Format[sqlite3.Connection] = Format("the SQLite store", migrations=())
_SCAN_PAGE = 500
_SCHEMA = (
    "CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB NOT NULL)",
    "CREATE TABLE changes (position INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB UNIQUE)",
)


def _read(connection: sqlite3.Connection, keys: Sequence[bytes]) -> list[bytes | None]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), 900):  # SQLite limits a statement's parameters
        some = keys[start : start + 900]
        marks = ",".join("?" * len(some))
        found.update(
            connection.execute(f"SELECT key, value FROM state WHERE key IN ({marks})", some)
        )
    return [found.get(key) for key in keys]


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, STORE_FILE_FORMAT)

    async def read(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return _read(self._database.reader, keys)

    async def scan(self, prefix: bytes) -> AsyncIterator[list[tuple[bytes, bytes]]]:
        start = prefix
        while True:
            rows = self._database.reader.execute(
                "SELECT key, value FROM state WHERE key >= ? ORDER BY key LIMIT ?",
                (start, _SCAN_PAGE),
            )
            if not (page := [(key, value) for key, value in rows if key.startswith(prefix)]):
                return
            start = page[-1][0] + b"\0"  # the least key after it
            yield page

    async def compare_and_set(self, writes: Sequence[Write]) -> list[bool]:
        def transaction(connection: sqlite3.Connection) -> list[bool]:
            current = _read(connection, [write.key for write in writes])
            made = [write.expected == value for write, value in zip(writes, current, strict=True)]
            fresh = [write for write, is_made in zip(writes, made, strict=True) if is_made]
            connection.executemany(
                "INSERT INTO state VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
                [(write.key, write.value) for write in fresh if write.value is not None],
            )
            connection.executemany(
                "DELETE FROM state WHERE key = ?",
                [(write.key,) for write in fresh if write.value is None],
            )
            connection.executemany(
                "INSERT OR REPLACE INTO changes (key) VALUES (?)",
                [(write.key,) for write in fresh if write.publish_change],
            )
            return made

        return await self._database.write(transaction)

    async def changes(self, after: int, limit: int) -> list[Change]:
        rows = self._database.reader.execute(
            "SELECT position, key, value FROM changes LEFT JOIN state USING (key)"
            " WHERE position > ? ORDER BY position LIMIT ?",
            (after, limit),
        )
        return list(map(Change._make, rows))

    async def checkpoints(self, one_per_server: bool = False) -> list[Checkpoint]:
        return []

    async def aclose(self) -> None:
        self._database.close()
