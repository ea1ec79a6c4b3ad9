"""Deletion and retention, as the trainer follows them up."""

import asyncio
from collections import Counter
from contextlib import aclosing
from dataclasses import replace

import onnx
import pytest

from tests.embedded.features.test_repair import in_the_store, lose, repaired
from tests.support.api import running_embedded
from tests.support.builders import ENOUGH, NOW, check_in, crowd_at, ids, interaction, place, query
from wherenext.cli.export import everything_about
from wherenext.common import clock
from wherenext.datasets.publish import load
from wherenext.domain.kinds import CHECK_INS, EVENT_KINDS, SERVED, Topic
from wherenext.domain.text import fold
from wherenext.domain.window import user_hash
from wherenext.errors import WherenextError
from wherenext.process.lifecycle import when_available
from wherenext.registry.model_store import JOB_REPORTS, ModelStore
from wherenext.storage.archive import Archive
from wherenext.storage.backends import open_log
from wherenext.storage.records import pack
from wherenext.trainer.run import run_once
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1.recommender_pb2 import SOURCE_MODEL
from wherenext.v1.records_pb2 import ServedList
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
        check_ins=long_ago + crowd_at("haunt", ENOUGH - 1),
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

    assert ids(await served.recommend("stranger", categories=["Haunt"])) == ["haunt"]
    await served.call("DeleteUser", user_id="user-1")
    assert not (await served.call("GetUser", user_id="user-1")).ListFields()
    await load(city, remote_handler(served.channel, "Publish"))
    await served.call("Publish", check_ins=long_ago[1:])
    await served.settle()
    assert ids(await served.recommend("stranger", categories=["Haunt"])) == []
    assert (await run_trainer(served))["erased_events"] > 100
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
    await empty.publish(places=[place("old"), place("new")], check_ins=[*crowd_at("old"), fresh])
    assert ids(await empty.recommend("stranger")) == ["old"]
    assert (await run_trainer(empty, retention_days=30))["erased_events"] == ENOUGH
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
    assert not any(Archive(served.settings.archive).of_users(Topic.EVENTS, [user_hash("user-1")]))


async def test_a_deleted_place_is_erased_everywhere(served, city):
    store = ModelStore(served.settings.models)

    def names(task, kind):
        return store.open(task, store.deployment(task).live).vocabulary.names[kind]

    counts = Counter(fold(each.name) for each in city.places)
    gone = next(
        each
        for each in city.places
        if counts[fold(each.name)] == 1
        and each.place_id in names("recommend", "places")
        and fold(each.name) in names("suggest", "phrases")
    )
    await served.publish(places=[place("h1", name="Ada Lovelace's home", brand="Lovelace Ltd")])
    shown = [
        ServedList(
            user_hash=user_hash("u"), items=["x", item], serve_time=clock.timestamp(clock.now() - n)
        )
        for n, item in enumerate([gone.place_id, "lovelace ltd"])
    ]
    async with aclosing(open_log(served.settings)) as log:
        await log.append(pack(SERVED, None, shown, clock.now()))
    duplicate = next(each for each in city.places if each.merged_into)
    deleted = {gone.place_id, duplicate.merged_into}
    for place_id in ("h1", *deleted):
        await served.call("DeletePlace", place_id=place_id)
    await run_trainer(served, log_retention_days=1e-9)

    archive = Archive(served.settings.archive)
    kept = {
        each.place_id for each in city.places if not deleted & {each.place_id, each.merged_into}
    }
    assert {each.place_id for each in archive.places()} == kept
    assert not list(archive.rows(Topic.SERVED))
    assert gone.place_id not in names("recommend", "places")
    assert {fold(gone.name), fold(duplicate.name)}.isdisjoint(names("suggest", "phrases"))
    assert files_holding(served.settings.home, "Lovelace") == []
    assert (await served.recommend("user-1")).source == SOURCE_MODEL


@pytest.mark.slow
async def test_a_fast_clocks_retry_stays_deleted_through_erasure_and_a_rebuild(tmp_path):
    ahead = clock.timestamp(clock.now() + 2 * clock.MINUTE)
    visit = CheckIn(user_id="ada", place_id="clinic", event_time=ahead)
    async with running_embedded(tmp_path) as api:
        await api.publish(check_ins=[visit])
        await api.call("DeleteUser", user_id="ada")
        [rejection] = (await api.call("Publish", check_ins=[visit])).rejected
        assert rejection.erased
        await run_trainer(api, log_retention_days=1e-9)
    api.settings.store_file.unlink()
    async with running_embedded(tmp_path) as api, aclosing(open_log(api.settings)) as log:
        await log.append(pack(CHECK_INS, None, [visit], clock.now()))  # as a backend may
        await api.settle()
        assert not (await api.call("GetUser", user_id="ada")).check_ins
        assert (await run_trainer(api))["erased_events"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("topic", [Topic.EVENTS, Topic.DELETIONS, Topic.PLACES])
async def test_a_damaged_archive_file_is_named_and_holds_up_no_erasure(empty, topic):
    await empty.publish(places=[place("bar")], check_ins=[check_in("cy", "bar")])
    await empty.call("DeleteUser", user_id="bob")
    await run_trainer(empty)
    [(file, _)] = (archive := Archive(empty.settings.archive)).tables(topic)
    archive.folder.write(file.name, archive.folder.read(file.name)[:-9])
    await empty.publish(check_ins=[check_in("ada", "bar")])
    async with aclosing(open_log(empty.settings)) as log:
        await log.append(pack(CHECK_INS, None, [check_in("bob", "bar")], clock.now()))
    await empty.call("DeleteUser", user_id="ada")
    with pytest.raises(WherenextError, match=file.name):
        await run_trainer(empty)
    assert {row["user_hash"] for row in archive.rows(Topic.EVENTS)} <= {user_hash("cy")}
    archive.folder.delete(file.name)
    await run_trainer(empty)


async def merge_and_delete(api):
    """The visits to `clinic` and `far` have left the window."""
    filler = [check_in("phone", f"x{n}", -n) for n in range(1, 101)]
    old = [check_in("phone", "clinic", -900, event_id="7"), check_in("phone", "far", -800)]
    await api.publish(
        places=[place(name, private=False) for name in ("clinic", "far", "bar")],
        check_ins=[*old, *filler, check_in("ada", "bar", list_id="feed")],
        queries=[query("phone", "secret clinic"), query("phone", "tapas")],
        interactions=[interaction("phone", kind, "bar") for kind in ("save", "dismiss")],
    )
    await api.suggest("ada", "far")
    await api.call("MergeUsers", user_id="ada", from_user_id="phone")
    assert await api.suggest("ada", "secret") == ["secret clinic"]
    await api.call("DeleteEvents", user_id="ada", event_ids=["7"], query_texts=["Secret Clinic"])
    await api.call("DeleteEvents", user_id="ada", place_ids=["bar"], kinds=["dismiss"])


async def require_merged_and_deleted(api):
    await api.settle()
    ada = await when_available(lambda: api.call("GetUser", user_id="ada"))
    assert (ada.saved_place_ids, ada.dismissed_place_ids) == (["bar"], [])
    assert [each.text for each in ada.queries] == ["tapas"] and len(ada.check_ins) == 100
    assert ada.check_ins[-1].list_id == "feed"
    assert not (await api.call("GetUser", user_id="phone")).ListFields()
    counts = [(await api.call("GetPlace", place_id=p)).verified_visitors for p in ("clinic", "far")]
    remembered = (await everything_about("ada", api.settings))["windows"]["check_ins"]["remembered"]
    assert counts == [0, 1] and remembered.keys() == {"far", "x100"}


@pytest.mark.slow
async def test_merges_and_deleted_events_reach_the_archive_and_outlive_the_store(tmp_path):
    async with running_embedded(tmp_path, served_sample=1) as api:
        await merge_and_delete(api)
        exported = await everything_about("ada", api.settings)
        assert "tapas" in str(exported["log"]["from_merged_users"])
        await asyncio.sleep(1.2)  # served lists are logged once a second
        assert (await run_trainer(api))["erased_events"] == 3
        await require_merged_and_deleted(api)
        assert (await run_trainer(api, log_retention_days=1e-9))["erased_events"] == 0
        archived = (await everything_about("ada", api.settings))["archive"]
        assert [len(archived[kind.name]) for kind in EVENT_KINDS] == [102, 1, 1]
        assert len(archived["served"]) == 1
        assert not any((await everything_about("phone", api.settings))["archive"].values())
    assert files_holding(tmp_path, "secret clinic") == []
    lose(tmp_path, "store")
    async with running_embedded(tmp_path) as api:
        await require_merged_and_deleted(api)
        await api.call("DeleteUser", user_id="ada")
        await run_trainer(api)
    assert not list(Archive(api.settings.archive).rows(Topic.EVENTS))


async def test_a_repair_follows_merges_and_deleted_events(empty):
    await merge_and_delete(empty)
    keys = [kind.window_key(user_hash("ada")) for kind in EVENT_KINDS]
    for key in (*keys, b"{catalogue}p:clinic"):
        in_the_store(empty.settings, "UPDATE state SET value = x'ff' WHERE key = ?", key)
    await when_available(lambda: empty.call("GetPlace", place_id="clinic"))
    await when_available(lambda: empty.call("GetUser", user_id="ada"))
    await repaired(empty)
    await require_merged_and_deleted(empty)
