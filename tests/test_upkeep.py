"""The archiver and the trainer beside embedded mode: erasure, retention, trials and budgets."""

import asyncio
import itertools
import signal
import subprocess
from collections import Counter
from contextlib import aclosing
from dataclasses import replace
from types import SimpleNamespace

import onnx
import pytest
from prometheus_client import REGISTRY

from tests.support import NOW, check_in, crowd_at, eventually, ids, place, query, running_embedded
from wherenext.cli.export import everything_about
from wherenext.common import clock
from wherenext.datasets.publish import load
from wherenext.domain.window import user_hash
from wherenext.models.data.timeline import Split
from wherenext.models.recommend.task import RecommendTask
from wherenext.models.training import loop
from wherenext.models.training.pipeline import train
from wherenext.models.training.task import parse_spec
from wherenext.process.probes import collecting
from wherenext.process.supervisor import WHERENEXT, Processes
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.deployment import CONTROL, Decision
from wherenext.registry.job_reports import JobMetrics
from wherenext.registry.model_store import ModelStore
from wherenext.storage.archive import Archive
from wherenext.storage.backends import open_log
from wherenext.trainer.archiver.job import archive_once
from wherenext.trainer.erasure import ErasureCutoffs
from wherenext.trainer.run import run_once
from wherenext.trainer.training_set import read_training_set
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1.recommender_pb2 import SOURCE_MODEL
from wherenext.v1.resources_pb2 import CheckIn, Query

USERS = [f"user-{number}" for number in range(1, 121)]


async def run_trainer(api, *model_names, **changes):
    report = await asyncio.to_thread(run_once, api.settings.model_copy(update=changes), model_names)
    await api.settle()
    return report


def files_holding(home, text):
    return [
        path.name
        for path in home.rglob("*")
        if path.is_file() and text.encode() in path.read_bytes()
    ]


async def test_a_deleted_person_is_erased_everywhere_and_does_not_come_back(served, city):
    long_ago = [check_in("user-1", "haunt", -(10**6))] + [
        check_in("user-1", f"x{n}", -n) for n in range(1, 101)
    ]
    await served.publish(
        places=[place("haunt", category="Haunt")],
        check_ins=long_ago + crowd_at("haunt", 4),
        queries=[query("user-1", "my secret clinic")],
    )
    await run_trainer(served)
    held = await everything_about("user-1", served.settings)
    assert len(held["archive"]["check_ins"]) == len(city.check_ins["user-1"]) + 101
    assert held["windows"]["queries"]["events"][-1]["text"] == "my secret clinic"
    assert held["log"]["events"] and len(held["bundles_with_a_vector"]) == 1
    store = ModelStore(served.settings.models)
    version = store.deployment("recommend").live
    number = store.open("recommend", version).vocabulary.user(user_hash("user-1"))
    others = await served.recommend("user-2", request_time=clock.timestamp(NOW))

    await served.call("DeleteUser", user_id="user-1")
    assert not (await served.call("GetUser", user_id="user-1")).ListFields()
    await load(city, remote_handler(served.channel, "Publish"))
    await served.publish(check_ins=long_ago[1:])
    assert ids(await served.recommend("stranger", categories=["Haunt"])) == ["haunt"]
    assert (await run_trainer(served))["erased_events"] > 100
    assert ids(await served.recommend("stranger", categories=["Haunt"])) == []
    await run_trainer(served, log_retention_days=1e-9)

    held = await everything_about("user-1", served.settings)
    assert held["erased_through"] and not held["bundles_with_a_vector"]
    assert not any(held["archive"].values()) and not any(held["log"].values())
    assert not any(any(window.values()) for window in held["windows"].values())
    assert files_holding(served.settings.home, "my secret clinic") == []
    graph = onnx.load_from_string(store.open("recommend", version).graphs["top"]).graph
    [vectors] = (onnx.numpy_helper.to_array(t) for t in graph.initializer if "user" in t.name)
    assert (vectors[number] == vectors[0]).all() and (vectors[number + 1] != vectors[0]).any()
    after = await served.recommend("user-2", request_time=clock.timestamp(NOW))
    assert after.model_version == version and ids(after)[0] == ids(others)[0]


async def test_retention_expires_old_events_from_windows_crowds_and_archive(empty):
    fresh = CheckIn(user_id="visitor-0", place_id="new", event_time=clock.timestamp(clock.now()))
    await empty.publish(places=[place("old"), place("new")], check_ins=[*crowd_at("old", 5), fresh])
    assert ids(await empty.recommend("stranger")) == ["old"]
    assert (await run_trainer(empty, retention_days=30))["erased_events"] == 5
    assert list((await empty.call("GetUser", user_id="visitor-0")).check_ins) == [fresh]
    assert not (await empty.call("GetUser", user_id="visitor-1")).check_ins
    assert ids(await empty.recommend("stranger")) == []
    assert (await run_trainer(empty, retention_days=30))["erased_events"] == 0


async def test_a_trial_takes_a_stable_share_and_each_version_gets_its_hit_rate(
    tmp_path, city, trained_models
):
    async with running_embedded(tmp_path, trained_models, city, served_sample=1) as api:
        store = ModelStore(api.settings.models)
        store.record("recommend", Decision(action="tried", version=CONTROL, share=0.3))
        await api.settle()
        first, answers = [{user: await api.recommend(user) for user in USERS} for _ in range(2)]
        arms = {user: answer.model_version for user, answer in answers.items()}
        assert arms == {user: answer.model_version for user, answer in first.items()}
        sizes, live = Counter(arms.values()), store.deployment("recommend").live
        assert set(sizes) == {CONTROL, live} and 20 < sizes[CONTROL] < 52

        await api.recommend("user-1", request_time=clock.timestamp(NOW), limit=1)  # about the past
        [suggested] = await api.suggest("user-1", limit=1)
        now = clock.timestamp(clock.now())
        await api.publish(
            check_ins=[
                CheckIn(
                    user_id=user,
                    place_id=ids(answer)[-1] if arms[user] == live else "?",
                    event_time=now,
                )
                for user, answer in answers.items()
            ],
            queries=[Query(user_id="user-1", text=suggested.upper(), event_time=now)],
        )
        async with aclosing(open_log(api.settings)) as log:
            await archive_once(api.settings, log)

    def counted(task, version):
        labels = {"task": task, "version": version}
        with collecting(JobMetrics(store)):
            return [
                REGISTRY.get_sample_value(f"wherenext_lists_{name}", labels)
                for name in ("hit", "followed")
            ]

    assert counted("recommend", live) == [sizes[live]] * 2
    assert counted("recommend", CONTROL) == [0, sizes[CONTROL]]
    assert counted("suggest", store.deployment("suggest").live) == [1, 1]
    shown = subprocess.check_output([*WHERENEXT, "models", "--home", tmp_path], text=True)
    assert f"1.000 of {sizes[live]}" in shown and "trial, 30%" in shown


async def test_on_day_one_counting_answers_until_the_scheduled_trainer_has_a_winner(empty, city):
    assert not (await empty.recommend("user-1")).places
    changes = {"train_every_hours": 1 / 3600, "gate_labels": 200}
    environment = empty.settings.model_copy(update=changes).environment()
    with Processes(empty.settings.home / "logs") as processes:
        processes.start("trainer", [*WHERENEXT, "run", "trainer"], environment)
        await load(replace(city, queries={}), remote_handler(empty.channel, "Publish"))
        await empty.settle()
        assert len((await empty.recommend("user-1")).places) == 10

        async def is_from_the_model():
            return (await empty.recommend("user-1")).source == SOURCE_MODEL

        assert await eventually(is_from_the_model, seconds=240)


async def test_runs_that_overlap_or_are_killed_corrupt_nothing(empty, city):
    await load(city, remote_handler(empty.channel, "Publish"))
    settings = empty.settings.model_copy(update={"gate_labels": 200, "gate_tolerance": 1})
    command = [*WHERENEXT, "run", "trainer", "--once", "--model=own-counts"]
    archive, store = Archive(settings.archive), ModelStore(settings.models)
    with Processes(settings.home / "logs") as processes:
        for watched in (
            lambda: archive.folder.names("v1"),
            lambda: store.folder.names("recommend"),
        ):
            processes.start("victim", command, settings.environment())
            while not watched():
                await asyncio.sleep(0.001)
            processes.stop("victim", signal.SIGKILL)
        for name in ("one", "two"):
            processes.start(name, command, settings.environment())
        await asyncio.gather(processes.finish("one"), processes.finish("two"))

    assert all(store.open("recommend", version).graphs for version in store.versions("recommend"))
    assert len(store.deployment("recommend").history) == 1
    archived = read_training_set(archive, ErasureCutoffs({}, 0), 10**6).check_ins
    assert archived == {user_hash(user).hex(): events for user, events in city.check_ins.items()}


def test_the_vocabulary_budget_keeps_the_recently_active(city):
    check_ins = {"then": city.check_ins["user-1"][:8], "now": city.check_ins["user-1"][-6:]}
    task = RecommendTask(
        replace(city, check_ins=check_ins), Split(shares=(1, 1)), Vocabulary({}, limit=1)
    )
    assert task.timeline.vocabulary.names["users"] == [user_hash("now").hex()]
    assert task.timeline.vocabulary.size("places") == 2


def test_the_time_budget_compresses_the_schedule(city, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    task = RecommendTask(city, Split(), Vocabulary({}))
    train(task, parse_spec("caran:seconds=20", task.models), seed=0)
    assert next(ticks) == pytest.approx(21, abs=1), "a second a step, of 800 planned"
