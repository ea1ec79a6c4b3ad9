"""One SQLite connection on its own thread, so that a slow disk never stalls the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from wherenext.common.formats import Format
from wherenext.errors import Unavailable

T = TypeVar("T")


class Database:
    def __init__(
        self, path: Path, schema: Sequence[str], file_format: Format[sqlite3.Connection]
    ) -> None:
        """`schema` makes the current version's tables in a new file. An older file is migrated."""
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
        self._path = path
        self._writer = sqlite3.connect(path, check_same_thread=False)
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
        )
        if _version(self._writer) != file_format.version:
            self._transact(partial(_create_or_migrate, schema, file_format))
        self._thread = ThreadPoolExecutor(1)
        # In WAL mode a reader never waits for the writer, so reads stay on the caller's thread.
        self.reader = sqlite3.connect(path)

    async def write(self, transaction: Callable[[sqlite3.Connection], T]) -> T:
        """Returns once the transaction is on disk."""
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._thread, self._transact, transaction)
        except sqlite3.OperationalError as error:
            raise Unavailable(
                f"cannot write {self._path.name} ({error}): is the disk full?"
            ) from error

    def close(self) -> None:
        self._thread.shutdown()
        self.reader.close()
        self._writer.close()

    def _transact(self, transaction: Callable[[sqlite3.Connection], T]) -> T:
        with self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            return transaction(self._writer)


def _version(connection: sqlite3.Connection) -> int:
    """0 for a new file."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _create_or_migrate(
    schema: Sequence[str], file_format: Format[sqlite3.Connection], connection: sqlite3.Connection
) -> None:
    if version := _version(connection):  # read again, because another process may have been first
        file_format.upgrade(connection, version)
    else:
        for statement in schema:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {file_format.version}")


def empty_journal(path: Path) -> None:
    """Deleted rows linger in the write-ahead log until it is overwritten or emptied."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
