"""Deletion and retention, as the trainer follows them up."""

import asyncio
from dataclasses import replace

import onnx
import pytest

from tests.support.builders import NOW, check_in, crowd_at, ids, place, query
from wherenext.cli.export import everything_about
from wherenext.common import clock
from wherenext.datasets.publish import load
from wherenext.domain.kinds import Topic
from wherenext.domain.window import user_hash
from wherenext.errors import WherenextError
from wherenext.registry.model_store import JOB_REPORTS, ModelStore
from wherenext.storage.archive import Archive
from wherenext.trainer.run import run_once
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1.resources_pb2 import CheckIn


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


@pytest.mark.slow
async def test_retention_expires_old_events_from_windows_crowds_and_archive(empty):
    fresh = CheckIn(user_id="visitor-0", place_id="new", event_time=clock.timestamp(clock.now()))
    await empty.publish(places=[place("old"), place("new")], check_ins=[*crowd_at("old", 5), fresh])
    assert ids(await empty.recommend("stranger")) == ["old"]
    assert (await run_trainer(empty, retention_days=30))["erased_events"] == 5
    assert list((await empty.call("GetUser", user_id="visitor-0")).check_ins) == [fresh]
    assert not (await empty.call("GetUser", user_id="visitor-1")).check_ins
    assert ids(await empty.recommend("stranger")) == []
    assert (await run_trainer(empty, retention_days=30))["erased_events"] == 0


async def test_a_bundle_that_cannot_be_erased_fails_the_run_after_all_else_is_erased(served):
    store = ModelStore(served.settings.models)
    live = store.open("recommend", store.deployment("recommend").live)
    copy = replace(live, manifest=live.manifest.model_copy(update={"version": ""}))
    damaged = store.add(copy).version
    [graph] = (n for n in store.folder.names(f"recommend/bundles/{damaged}") if "encode" in n)
    store.folder.write(graph, b"cut short")
    await served.call("DeleteUser", user_id="user-1")
    with pytest.raises(WherenextError, match=f"deleted users may still be in {damaged}"):
        await run_trainer(served)
    assert store.report(JOB_REPORTS["trainer"])["failed"]
    assert not store.open("recommend", live.manifest.version).vocabulary.user(user_hash("user-1"))
    assert not list(Archive(served.settings.archive).rows(Topic.EVENTS, user_hash("user-1")))
