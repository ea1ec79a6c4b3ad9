"""One SQLite connection on its own thread, so that a slow disk never stalls the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from wherenext.errors import Unavailable, require_format

T = TypeVar("T")


class Database:
    def __init__(self, path: Path, schema: str, format_version: int) -> None:
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
        self._path = path
        self._writer = sqlite3.connect(path, check_same_thread=False)
        found = self._writer.execute("PRAGMA user_version").fetchone()[0]
        require_format(str(path), found or format_version, format_version)
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
            f"BEGIN; {schema}; PRAGMA user_version = {format_version}; COMMIT;"
        )
        self._thread = ThreadPoolExecutor(1)
        # In WAL mode a reader never waits for the writer, so reads stay on the caller's thread.
        self.reader = sqlite3.connect(path)

    async def write(self, transaction: Callable[[sqlite3.Connection], T]) -> T:
        """Returns once the transaction is on disk."""

        def run() -> T:
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                return transaction(self._writer)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, run)
        except sqlite3.OperationalError as error:
            raise Unavailable(
                f"cannot write {self._path.name} ({error}): is the disk full?"
            ) from error

    def close(self) -> None:
        self._thread.shutdown()
        self.reader.close()
        self._writer.close()


def empty_journal(path: Path) -> None:
    """Deleted rows linger in the write-ahead log until it is overwritten or emptied."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
