"""The archiver and the trainer beside embedded mode: trials, schedules and crashes."""

import asyncio
import signal
import subprocess
from collections import Counter
from contextlib import aclosing
from dataclasses import replace

import pytest
from prometheus_client import REGISTRY

from tests.support.api import eventually, running_embedded
from tests.support.builders import NOW, ids
from wherenext.common import clock
from wherenext.datasets.publish import load
from wherenext.domain.window import user_hash
from wherenext.process.probes import collecting
from wherenext.process.supervisor import WHERENEXT, Processes
from wherenext.registry.deployment import CONTROL, Decision
from wherenext.registry.job_reports import JobMetrics
from wherenext.registry.model_store import ModelStore
from wherenext.storage.archive import Archive
from wherenext.storage.backends import open_log
from wherenext.trainer.archiver.job import archive_once
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.training_set import read_training_set
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1.recommender_pb2 import SOURCE_MODEL
from wherenext.v1.resources_pb2 import CheckIn, Query

pytestmark = pytest.mark.slow
USERS = [f"user-{number}" for number in range(1, 121)]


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
    assert f"0.000 ({sizes[CONTROL]})" in shown and "-1.000 (" in shown and "worse" in shown


@pytest.mark.xdist_group("stack")  # evens out the two processes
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

        assert await eventually(is_from_the_model, seconds=480)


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
    archived = read_training_set(archive, ErasureCutoffs(archive.removals(), 0), 10**6).check_ins
    assert archived == {user_hash(user).hex(): events for user, events in city.check_ins.items()}
