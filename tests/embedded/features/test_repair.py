"""Values that the store has lost or damaged, and stores and logs that are lost whole."""

import sqlite3
from contextlib import aclosing, closing
from functools import partial

import pytest
from prometheus_client import REGISTRY

from tests.support.api import eventually, running_embedded
from tests.support.builders import ENOUGH, MADRID, at, check_in, crowd_at, ids, place, query
from wherenext.common import clock
from wherenext.domain.keys import CHECKPOINT_KEY
from wherenext.domain.kinds import CHECK_INS, Topic
from wherenext.domain.phrases import phrase_key
from wherenext.domain.places import place_key
from wherenext.domain.window import user_hash
from wherenext.errors import Unavailable
from wherenext.process.lifecycle import when_available
from wherenext.storage.archive import Archive
from wherenext.storage.backends import open_log, open_store
from wherenext.storage.repairs import pending_repairs
from wherenext.trainer.archiver.job import archive_once
from wherenext.v1.resources_pb2 import CheckIn, Place, WeatherObservation

ADA = CHECK_INS.window_key(user_hash("ada"))
VISITS = [check_in("ada", "home", n) for n in range(3)]


def in_the_store(settings, statement, *parameters):
    with closing(sqlite3.connect(settings.store_file)) as store, store:
        return store.execute(statement, parameters).fetchall()


async def archive(settings):
    """And empties the log, so that the archive is the only copy."""
    async with aclosing(open_log(settings)) as log:
        return await archive_once(settings.model_copy(update={"log_retention_days": 1e-12}), log)


async def repaired(api):
    async with aclosing(open_store(api.settings)) as store:

        async def is_done():
            return not await pending_repairs(store)

        await eventually(is_done)
    await api.settle()


async def stock(api):
    await api.publish(
        places=[place("home", private=True), place("bar"), place("shut", private=False)],
        check_ins=[*VISITS[:2], *crowd_at("bar", ENOUGH + 1), check_in("bob", "bar")],
        queries=[query(f"u{n}", text) for n in range(ENOUGH) for text in ("tapas", "rude")],
        weather=[WeatherObservation(event_time=at(0), location=MADRID, condition="Rain")],
    )
    await api.publish(places=[place("gone", private=False)])
    await archive(api.settings)


async def take_away(api):
    await api.publish(places=[Place(place_id="shut", hidden=True)], check_ins=VISITS[2:])
    await api.call("DeleteUser", user_id="bob")
    await api.call("DeletePlace", place_id="gone")
    await api.call("BanPhrase", text="rude")


async def require_all_as_it_was(api):
    await api.settle()
    assert list((await api.call("GetUser", user_id="ada")).check_ins) == VISITS
    assert not (await api.call("GetUser", user_id="bob")).check_ins
    assert ids(await api.recommend("ada")) == ["home", "bar"]
    assert sorted(await api.suggest("stranger")) == ["bar", "tapas"]


@pytest.mark.parametrize("value", [None, b"\xff", b""], ids=["lost", "garbled", "empty"])
@pytest.mark.parametrize("noticed_by", ["an event", "GetUser", "Recommend"])
async def test_a_broken_window_is_repaired_while_others_go_on(empty, value, noticed_by):
    async def has_her_home():
        return "home" in ids(await empty.recommend("ada"))

    await stock(empty)
    await take_away(empty)
    count = partial(REGISTRY.get_sample_value, "wherenext_repairs_total")
    before, expected = count(), VISITS
    in_the_store(empty.settings, "DELETE FROM state WHERE key = ?", ADA)
    if value is not None:
        in_the_store(empty.settings, "INSERT INTO state VALUES (?, ?)", ADA, value)
    if noticed_by == "an event":
        expected = [*VISITS, check_in("ada", "bar", 9)]
        await empty.publish(check_ins=[expected[-1], check_in("cy", "bar")])
        assert (await empty.call("GetUser", user_id="cy")).check_ins
    elif noticed_by == "GetUser":
        with pytest.raises(Unavailable, match="being repaired"):
            await empty.call("GetUser", user_id="ada")
    else:
        await eventually(has_her_home)
    await repaired(empty)
    assert list((await empty.call("GetUser", user_id="ada")).check_ins) == expected
    assert count() == before + 1


async def test_a_lost_place_or_ban_does_not_start_over_without_it(empty):
    await stock(empty)
    await take_away(empty)
    for key in (place_key("shut"), place_key("gone"), phrase_key("rude")):
        in_the_store(empty.settings, "DELETE FROM state WHERE key = ?", key)
    await empty.publish(
        places=[place(name, private=False, undated=True) for name in ("shut", "gone")],
        queries=[query(f"other-{n}", "rude") for n in range(ENOUGH)],
    )
    await repaired(empty)
    await require_all_as_it_was(empty)


async def test_every_value_can_be_damaged_and_comes_back_as_it_was(tmp_path):
    kept = "SELECT key, value FROM state WHERE key >= CAST('{' AS BLOB) ORDER BY key"
    async with running_embedded(tmp_path) as api:
        await stock(api)
        await take_away(api)
    catalogue = in_the_store(api.settings, kept)
    in_the_store(api.settings, "UPDATE state SET value = x'ff'")
    async with running_embedded(tmp_path) as api:
        await api.call("Publish", check_ins=[check_in("bob", "bar")])
        for user in ("ada", "bob"):
            await when_available(partial(api.call, "GetUser", user_id=user))
        await eventually(lambda: api.suggest("stranger", "tapas"))
        await repaired(api)
        await require_all_as_it_was(api)
    assert in_the_store(api.settings, kept) == catalogue


async def test_a_replay_counts_users_again_whose_windows_were_kept(tmp_path):
    """As when a cluster loses the catalogue's shard."""
    async with running_embedded(tmp_path) as api:
        await stock(api)
        await take_away(api)
    in_the_store(api.settings, "DELETE FROM state WHERE key >= CAST('{' AS BLOB)")
    in_the_store(api.settings, "DELETE FROM state WHERE key = ?", CHECKPOINT_KEY)
    async with running_embedded(tmp_path) as api:
        await require_all_as_it_was(api)


def lose(home, *names):
    for name in names:
        for path in home.glob(f"{name}.sqlite*"):
            path.unlink()


@pytest.mark.parametrize("is_log_lost_first", [False, True])
async def test_an_archive_outlives_its_log_and_its_store(tmp_path, is_log_lost_first):
    async with running_embedded(tmp_path) as api:
        await stock(api)
        await take_away(api)  # if the log goes first, these are in the store alone
    if is_log_lost_first:
        lose(tmp_path, "log")
        async with running_embedded(tmp_path) as api:
            await api.publish(check_ins=crowd_at("elsewhere", 300))  # so that it is no shorter
    await archive(api.settings)
    for later in ("one", "two"):
        lose(tmp_path, "log", "store")
        async with running_embedded(tmp_path) as api:
            await require_all_as_it_was(api)
            now = clock.timestamp(clock.now())
            await api.publish(check_ins=[CheckIn(user_id="cy", place_id=later, event_time=now)])
            assert (await archive(api.settings))["gaps"] == []
            visits = (await api.call("GetUser", user_id="cy")).check_ins
    assert [visit.place_id for visit in visits] == ["one", "two"]


async def test_no_store_is_rebuilt_without_the_hides_in_a_damaged_file(tmp_path):
    async with running_embedded(tmp_path) as api:
        await stock(api)
    [(file, _)] = (saved := Archive(api.settings.archive)).tables(Topic.PLACES)
    saved.folder.write(file.name, b"cut short")
    lose(tmp_path, "store")
    with pytest.raises(Unavailable, match=file.name):
        async with running_embedded(tmp_path):
            pass
