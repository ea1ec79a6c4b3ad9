"""Homes saved with each released version of the formats. They must keep opening whole.

`home` has a generated city with its models, and `upkeep` what the jobs and a deletion leave.
`removals` has all that version 2 added, and `events` what version 3 did.
`bundle` has a model that reads the crowd and interactions, with its data.
Never remake a fixture to pass these tests: add a migration, and a fixture for the new version.
"""

import json
import sqlite3
import zipfile
from contextlib import aclosing, closing

import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from typer.testing import CliRunner

from tests.embedded.features.test_repair import in_the_store, lose, require_all_as_it_was
from tests.embedded.gateway.test_places import DETAILS
from tests.embedded.trainer.test_erasure import require_merged_and_deleted
from tests.support.api import running_embedded
from tests.support.builders import MADRID, at, check_in, ids, interaction, place, query
from tests.support.programs import ROOT
from wherenext.cli.export import everything_about
from wherenext.cli.main import app
from wherenext.datasets.folder import read_folder
from wherenext.domain import visibility
from wherenext.domain.codec import STATE_FORMATS, parse_stored
from wherenext.domain.distinct_users import sample_of_union
from wherenext.domain.places import parse_place, place_key
from wherenext.domain.window import user_hash
from wherenext.registry.bundle import BUNDLE_FORMAT
from wherenext.registry.deployment import DECISION_FORMAT
from wherenext.registry.job_reports import JobMetrics
from wherenext.registry.model_store import (
    HIT_RATES,
    JOB_REPORTS,
    LAST_RUN,
    REPORT_FORMATS,
    ModelStore,
)
from wherenext.settings import Settings
from wherenext.storage.archive import ARCHIVE_FORMAT, Archive
from wherenext.storage.backends import open_log
from wherenext.storage.dead_letters import replay_letters
from wherenext.storage.log.sqlite import LOG_FILE_FORMAT
from wherenext.storage.records import DEAD_LETTER_FORMAT, RECORD_FORMAT
from wherenext.storage.store.sqlite import STORE_FILE_FORMAT
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.training_set import read_training_set
from wherenext.v1.resources_pb2 import CheckIn
from wherenext.v1.state_pb2 import StoredCheckpoint, StoredRepairs, StoredWeatherCalls

FORMATS = [
    *(*STATE_FORMATS.values(), RECORD_FORMAT, DEAD_LETTER_FORMAT, LOG_FILE_FORMAT),
    *(STORE_FILE_FORMAT, ARCHIVE_FORMAT, BUNDLE_FORMAT, DECISION_FORMAT, *REPORT_FORMATS.values()),
]


@pytest.fixture(autouse=True, params=["this release", "a later release"])
def _release(request, monkeypatch):
    """The later one has raised every version, so everything is read through a migration."""
    if request.param == "a later release":
        for each in FORMATS:
            monkeypatch.setattr(each, "migrations", [*each.migrations, lambda stored: stored])


def unzipped(name, folder):
    with zipfile.ZipFile(ROOT / "tests" / "fixtures" / name) as saved:
        saved.extractall(folder)
    return folder


@pytest.fixture
def home(tmp_path):
    return unzipped("home-v1.zip", tmp_path)


@pytest.fixture
def upkeep(tmp_path):
    return unzipped("upkeep-v1.zip", tmp_path)


@pytest.fixture
def _five_make_public(monkeypatch):
    """The rule under which the fixture's answers were saved."""
    monkeypatch.setattr(visibility, "MIN_USERS_TO_GO_PUBLIC", 5)
    monkeypatch.setattr(visibility.is_visible, "__defaults__", (5,))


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


@pytest.mark.usefixtures("_five_make_public")
@pytest.mark.parametrize("replayed", [False, True], ids=["from the store", "from the log"])
async def test_a_saved_home_gives_the_answers_that_it_gave(home, replayed):
    if replayed:
        (home / "store.sqlite").unlink()
        with closing(sqlite3.connect(home / "log.sqlite")) as log, log:
            log.execute("UPDATE applied SET position = 0")
    async with running_embedded(home) as api:
        deleted = {"check_ins": [check_in("user-3", "x")], "queries": [query("user-3", "deleted")]}
        assert [r.erased for r in (await api.call("Publish", **deleted)).rejected] == [True] * 2
        given, saved = await answers(api), json.loads((home / "answers.json").read_text())
    for each in (given, saved):  # the fallback answers a deleted user, and it is no stored format
        each["user-3"] |= {name: len(each["user-3"][name]) for name in ("places", "suggestions")}
    assert given == saved


def test_a_saved_archive_gives_its_events(home):
    archive = Archive(home / "archive")
    dataset = read_training_set(archive, ErasureCutoffs(archive.removals(), 0), 10**6)
    archived = dataset.queries[user_hash("user-1").hex()]
    windows = json.loads((home / "answers.json").read_text())["user-1"]["windows"]
    assert [MessageToDict(event.as_query("user-1")) for event in archived] == windows["queries"]
    assert len(dataset.check_ins) == 11 and dataset.places and len(dataset.weather) == 21 * 24


async def test_saved_dead_letters_served_lists_and_reports_open(upkeep):
    held = await everything_about("ada", settings := Settings(home=upkeep))
    assert [letter["placeId"] for letter in held["log"]["dead-letters"]] == ["misplaced"]
    assert [shown["items"] for shown in held["archive"]["served"]] == [["cafe"], ["tea", "cafe"]]
    assert len(held["log"]["served"]) == 2
    assert (await everything_about("bob", settings))["log"]["events"][-1]["crowdKeys"]
    async with aclosing(open_log(settings)) as log:
        assert await replay_letters(log) == (1, 0)
    reports = {name: ModelStore(settings.models).report(name) for name in REPORT_FORMATS}
    assert reports[HIT_RATES]["rates"] == [
        {"task": "recommend", "version": "", "followed": 1, "hits": 1}
    ]
    shown = CliRunner().invoke(app, ["models", f"--home={upkeep}"], catch_exceptions=False).stdout
    assert "1.000 of 1" in shown and "tried no caran" in shown
    gauges = {each.name: each.samples for each in JobMetrics(ModelStore(settings.models)).collect()}
    assert gauges["wherenext_lists_hit"][0].value == 1 and not gauges["wherenext_lists_served"]
    assert reports[LAST_RUN]["erased_events"] == 1
    assert [reports[name]["failed"] for name in JOB_REPORTS.values()] == [False, False]


def test_a_saved_checkpoint_and_count_of_weather_calls_open(upkeep):
    checkpoint = parse_stored(StoredCheckpoint, (upkeep / "checkpoint.bin").read_bytes())
    calls = parse_stored(StoredWeatherCalls, (upkeep / "weather-calls.bin").read_bytes())
    assert (checkpoint.run_id, dict(checkpoint.offsets), calls.cells) == (
        "run",
        {"events/0": 7},
        [9],
    )


@pytest.mark.parametrize("lost", [(), ("store",), ("store", "log")], ids=str)
async def test_a_saved_home_with_details_merges_moves_bans_and_deletions_opens(tmp_path, lost):
    lose(unzipped("removals-v2.zip", tmp_path), *lost)
    async with running_embedded(tmp_path) as api:
        await require_all_as_it_was(api)
        moved = await api.call("GetUser", user_id="guest")
        assert len(moved.check_ins) == 3 and ids(moved) == ["bar"]
        assert await api.suggest("guest", "own") == ["own query"]
        cafe = await api.call("GetPlace", place_id="cafe")
        assert cafe.place == place("cafe", hidden=True, prominence=0.9, **DETAILS)
        assert cafe.verified_visitors == 1  # at its duplicate
        [(bar,)] = in_the_store(
            api.settings, "SELECT value FROM state WHERE key = ?", place_key("bar")
        )
        assert sample_of_union([parse_place(bar).crowd]).seconds[:, 0].all()
        fast = json.loads((tmp_path / "fast.json").read_text())
        retry = ParseDict(fast, CheckIn())
        assert (await api.call("Publish", check_ins=[retry])).rejected[0].erased
    checkpoint = parse_stored(StoredCheckpoint, (tmp_path / "checkpoint.bin").read_bytes())
    repairs = parse_stored(StoredRepairs, (tmp_path / "repairs.bin").read_bytes())
    assert (checkpoint.log_id, checkpoint.holds_archive) == ("log", True)
    assert [(entry.key, entry.skips) for entry in repairs.entries] == [(b"key", 2)]


@pytest.mark.parametrize("lost", [(), ("store",), ("store", "log")], ids=str)
async def test_a_saved_home_with_interactions_and_merged_users_opens(tmp_path, lost):
    lose(unzipped("events-v3.zip", tmp_path), *lost)
    async with running_embedded(tmp_path) as api:
        await require_merged_and_deleted(api)
        await api.publish(check_ins=[check_in("phone", "bar", 5)])
        assert (await api.call("GetUser", user_id="ada")).check_ins[-1].event_time == at(5)
        retry = interaction("ada", "dismiss", "bar")
        assert (await api.call("Publish", interactions=[retry])).rejected[0].erased


async def scores_from_the_crowd(api):
    answers = {}
    for user in ("user-1", "user-2", "only-browses"):
        asked = {"request_time": at(0), "visit_time": at(90), "limit": 5, "max_per_brand": 0}
        listed = await api.recommend(user, include_closed=True, include_current_place=True, **asked)
        answers |= {f"{user} {each.place_id}": each.score for each in listed.places}
    return answers


async def test_a_saved_bundle_reads_the_crowd_and_interactions_as_it_did(tmp_path):
    saved = unzipped("bundle-v2.zip", tmp_path / "saved")
    dataset = read_folder(saved / "data")
    async with running_embedded(tmp_path / "home", saved / "models", dataset) as api:
        expected = json.loads((saved / "answers.json").read_text())
        assert await scores_from_the_crowd(api) == pytest.approx(expected, rel=1e-3)
