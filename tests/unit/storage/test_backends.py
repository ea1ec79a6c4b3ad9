from contextlib import aclosing

import pytest
from typer.testing import CliRunner

from wherenext.cli.main import app
from wherenext.errors import InvalidInput
from wherenext.settings import Settings
from wherenext.storage.archive import open_archive
from wherenext.storage.backends import open_log, open_store
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.storage.store.valkey import ValkeyStore


@pytest.fixture
async def served_home(tmp_path):
    """As `serve` leaves it."""
    await SqliteLog(tmp_path / "log.sqlite").aclose()
    await SqliteStore(tmp_path / "store.sqlite").aclose()
    return tmp_path


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, (SqliteLog, SqliteStore)),
        ({"KAFKA_SERVERS": "127.0.0.1:9092"}, (KafkaLog, ValkeyStore)),
        ({"VALKEY_URL": "valkey://127.0.0.1:6379"}, (KafkaLog, ValkeyStore)),
        ({"BACKEND": "stack"}, (KafkaLog, ValkeyStore)),
        ({"BACKEND": "embedded", "KAFKA_SERVERS": "127.0.0.1:9092"}, (SqliteLog, SqliteStore)),
    ],
)
async def test_settings_win_over_the_files_in_a_home(
    served_home, monkeypatch, environment, expected
):
    for name, value in environment.items():
        monkeypatch.setenv(f"WHERENEXT_{name}", value)
    settings = Settings(home=served_home)
    async with aclosing(open_log(settings)) as log, aclosing(open_store(settings)) as store:
        assert (type(log), type(store)) == expected
    for name, value in settings.environment().items():  # as a child process gets them
        monkeypatch.setenv(name, value)
    assert Settings().backend == settings.backend


@pytest.mark.parametrize("opener", [open_log, open_store])
def test_a_mistyped_home_is_not_taken_for_an_empty_one(tmp_path, opener):
    with pytest.raises(InvalidInput, match="--home"):
        opener(Settings(home=tmp_path, backend="embedded"))
    assert not list(tmp_path.iterdir())


def test_kafka_is_never_archived_into_embedded_modes_archive(served_home):
    with pytest.raises(InvalidInput, match="WHERENEXT_ARCHIVE_URL"):
        open_archive(Settings(home=served_home, backend="stack"))
    elsewhere = Settings(home=served_home, backend="stack", archive_url=str(served_home / "other"))
    assert open_archive(elsewhere).gaps() == []


def test_a_service_does_not_start_where_the_jobs_would_read_another_system(served_home):
    with pytest.raises(InvalidInput, match="WHERENEXT_BACKEND=stack"):
        CliRunner().invoke(
            app, ["run", "features", f"--home={served_home}"], catch_exceptions=False
        )
