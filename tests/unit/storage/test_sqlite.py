import asyncio
from contextlib import aclosing, closing

import pytest

from wherenext.common.formats import Format
from wherenext.errors import UnreadableFormat
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.sqlite import Database

SCHEMA = ["CREATE TABLE notes (text)", "INSERT INTO notes VALUES ('kept')"]


def add_a_column(connection):
    connection.execute("ALTER TABLE notes ADD COLUMN stars DEFAULT 5")
    return connection


def notes(path, *migrations):
    with closing(Database(path, SCHEMA, Format("the notes", migrations))) as database:
        return database.reader.execute("SELECT * FROM notes").fetchall()


def test_an_older_file_is_migrated_once_and_whole_or_not_at_all(tmp_path):
    path = tmp_path / "notes"
    assert notes(path) == [("kept",)]
    with pytest.raises(ZeroDivisionError):
        notes(path, add_a_column, lambda connection: 1 / 0)
    assert notes(path) == [("kept",)]
    assert notes(path, add_a_column) == notes(path, add_a_column) == [("kept", 5)]
    with pytest.raises(UnreadableFormat, match="upgrade"):
        notes(path)


@pytest.mark.parametrize("turns", range(4))
async def test_the_feed_stops_when_it_is_cancelled_just_after_an_append(tmp_path, turns):
    async with aclosing(SqliteLog(tmp_path / "log")) as log:
        feeding = asyncio.create_task(log.feed(None))
        await asyncio.sleep(0.05)
        await log.append([])
        for _ in range(turns):
            await asyncio.sleep(0)
        feeding.cancel()
        assert (await asyncio.wait([feeding], timeout=30))[0] == {feeding}
