"""A home saved with version 1 of every format, from a generated city. It must keep opening whole.

Never remake the fixture to pass these tests: add a migration, and a fixture for the new version.
"""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict

from tests.support import MADRID, at, check_in, ids, query, running_embedded
from wherenext.domain.window import user_hash
from wherenext.storage.archive import Archive
from wherenext.trainer.erasure import ErasureCutoffs
from wherenext.trainer.training_set import read_training_set


@pytest.fixture
def home(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / "fixtures" / "home-v1.zip") as saved:
        saved.extractall(tmp_path)
    return tmp_path


async def answers(api):
    asked = {"request_time": at(-24 * 60), "location": MADRID, "limit": 2}
    given = {}
    for user in ("user-1", "user-2", "user-3"):
        places = await api.recommend(user, **asked)
        given[user] = {
            "windows": {
                name: events
                for name, events in MessageToDict(await api.call("GetUser", user_id=user)).items()
                if name != "places"
            },
            "places": [places.model_version, *ids(places)],
            "suggestions": await api.suggest(user, **asked),
        }
    return given


@pytest.mark.parametrize("replayed", [False, True], ids=["from the store", "from the log"])
async def test_a_saved_home_gives_the_answers_that_it_gave(home, replayed):
    if replayed:
        (home / "store.sqlite").unlink()
        with closing(sqlite3.connect(home / "log.sqlite")) as log, log:
            log.execute("UPDATE applied SET position = 0")
    async with running_embedded(home) as api:
        await api.publish(check_ins=[check_in("user-3", "x")], queries=[query("user-3", "deleted")])
        assert await answers(api) == json.loads((home / "answers.json").read_text())


def test_a_saved_archive_gives_its_events(home):
    archive = Archive(home / "archive")
    dataset = read_training_set(archive, ErasureCutoffs(archive.deletions(), 0), 10**6)
    archived = dataset.queries[user_hash("user-1").hex()]
    windows = json.loads((home / "answers.json").read_text())["user-1"]["windows"]
    assert [MessageToDict(event.as_query("user-1")) for event in archived] == windows["queries"]
    assert len(dataset.check_ins) == 11 and dataset.places and len(dataset.weather) == 21 * 24
