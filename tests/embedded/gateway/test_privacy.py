"""What users' tokens, guesses and partial updates must not reveal."""

import asyncio
import os
import shutil
from contextlib import aclosing
from functools import partial

import pytest

from tests.support.api import running_embedded
from tests.support.builders import (
    ENOUGH,
    MADRID,
    TOKYO,
    WITH_SECRET,
    at,
    check_in,
    crowd_at,
    ids,
    north_of,
    place,
    query,
    token_of,
)
from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.datasets.publish import load
from wherenext.domain.kinds import PLACES
from wherenext.errors import InvalidInput
from wherenext.gateway import applied
from wherenext.process.lifecycle import when_available
from wherenext.storage.backends import open_log
from wherenext.storage.records import pack
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1.resources_pb2 import Place

BOBS_HOME = place("bobs-home", TOKYO, category="Home", update_time=at(-(10**6)))


@pytest.fixture
async def backend(tmp_path):
    async with running_embedded(tmp_path, **WITH_SECRET) as api:
        await api.publish(
            places=[place("cafe", private=False), BOBS_HOME],
            check_ins=[check_in("bob", "bobs-home", -400 * 24 * 60)],
        )
        yield api


async def with_own_tokens(backend, **lists):
    for name, events in lists.items():
        for event in events:
            await backend.using(token_of(event.user_id)).call("Publish", **{name: [event]})
    await backend.settle()


async def seen_by(api, user):
    """In Recommend, which GetUser must not go beyond."""
    listed = ids(await api.recommend(user))
    assert set(ids(await api.call("GetUser", user_id=user))) <= set(listed)
    return set(listed)


@pytest.mark.parametrize("secret", ["bobs-home", "tims-house", "not-yet-published"])
async def test_an_unverified_check_in_at_a_guessed_id_reveals_nothing(backend, secret):
    await backend.publish(places=[place("tims-house", TOKYO)], check_ins=crowd_at("tims-house", 2))
    views = []
    for user, guess in (("eve", secret), ("fay", "no-such-place")):
        own = backend.using(token_of(user))
        for minutes in (1, 2):  # the first must not vouch for the second
            await own.publish(check_ins=[check_in(user, "cafe"), check_in(user, guess, minutes)])
        await backend.publish(places=[place("not-yet-published", TOKYO, private=True)])
        window = await own.call("GetUser", user_id=user)
        views.append((list(window.places), await own.recommend(user), await own.suggest(user)))
    assert views[0] == views[1] and ids(views[0][1]) == ["cafe"]


async def test_no_number_of_tokens_makes_a_place_or_a_query_public(backend):
    *nearly, last = crowd_at("clinic")
    searches = [query(visit.user_id, "rare illness") for visit in nearly]
    await backend.publish(places=[place("clinic")], check_ins=nearly, queries=searches)
    users = [f"token-{n}" for n in range(ENOUGH + 1)]
    await with_own_tokens(
        backend,
        check_ins=[check_in(user, "clinic") for user in users],
        queries=[query(user, text) for user in users for text in ("rare illness", "planted")],
    )
    assert await seen_by(backend, "token-0") == await seen_by(backend, "stranger") == {"cafe"}
    assert await backend.suggest("stranger") == ["cafe"]
    assert sorted(await backend.suggest("token-0")) == ["cafe", "planted", "rare illness"]
    assert (await backend.call("GetUser", user_id="token-0")).queries[0].text == "planted"

    await backend.publish(check_ins=[last], queries=[query(last.user_id, "rare illness")])
    assert await seen_by(backend, "stranger") == {"cafe", "clinic"}
    assert await backend.suggest("stranger", "ra") == ["rare illness"]


async def test_tokens_count_towards_the_ranking_of_public_places(backend):
    await backend.publish(places=[place("bar", private=False)], check_ins=crowd_at("cafe", 2))
    await with_own_tokens(backend, check_ins=crowd_at("cafe", 2) + crowd_at("bar", 3))
    assert ids(await backend.recommend("stranger")) == ["bar", "cafe"]


async def test_unknown_ids_and_unique_queries_leave_no_key_behind(backend):
    async def catalogue_keys():
        async with aclosing(SqliteStore(backend.settings.store_file)) as store:
            return {key async for page in store.scan(b"{catalogue}") for key, _ in page}

    def junk(user):
        return {
            "check_ins": [check_in(user, f"nowhere-{n}", n) for n in range(90)],
            "queries": [query(user, f"Junk {n}", n) for n in range(90)],
        }

    before = await catalogue_keys()
    await backend.using(token_of("eve")).publish(**junk("eve"))
    assert await catalogue_keys() == before
    await backend.publish(**junk("fay"))
    assert len(await catalogue_keys()) == len(before) + 3 * 90
    await backend.call("DeleteUser", user_id="fay")
    assert await catalogue_keys() == before


@pytest.mark.parametrize(("category", "visitors"), [("Villa", 99), ("Casa", 99), ("", ENOUGH - 1)])
async def test_a_familys_or_a_partys_visits_publish_no_dwelling(backend, category, visitors):
    await backend.publish(places=[place("p", category=category)], check_ins=crowd_at("p", visitors))
    assert await seen_by(backend, "stranger") == {"cafe"}


async def test_moving_a_homes_pin_keeps_its_name_and_category(backend):
    pin = Place(place_id="bobs-home", location=north_of(TOKYO, 0.1))
    await backend.publish(places=[pin], check_ins=crowd_at("bobs-home"))
    assert await seen_by(backend, "stranger") == {"cafe"}
    [home] = (await backend.call("GetUser", user_id="bob")).places
    assert (home.name, home.category, home.location) == ("bobs-home", "Home", pin.location)


async def test_only_a_verified_visit_since_its_move_opens_a_private_place(backend):
    bob = backend.using(token_of("bob"))
    await bob.publish(check_ins=[check_in("bob", f"p{n}", -n) for n in range(1, 200)])
    await bob.publish(check_ins=[check_in("bob", "bobs-home", n) for n in range(1, 120)])
    assert ids(await bob.recommend("bob"))[0] == "bobs-home"
    assert ids(await bob.call("GetUser", user_id="bob")) == ["bobs-home"]

    far = north_of(MADRID, 9)
    await backend.publish(places=[Place(place_id="bobs-home", location=far, update_time=at(200))])
    await bob.publish(check_ins=[check_in("bob", "bobs-home", 201)])
    assert await seen_by(bob, "bob") == {"cafe"}
    [cafe] = (await bob.recommend("bob")).places
    assert not cafe.HasField("distance_meters"), "which would say where the home is"
    await backend.publish(check_ins=[check_in("bob", "bobs-home", 202)])
    assert await seen_by(bob, "bob") == {"cafe", "bobs-home"}


async def test_a_hide_applies_after_an_update_that_was_dated_ahead(backend):
    ahead = clock.timestamp(clock.now() + clock.MINUTE)
    await backend.publish(places=[place("cafe", hidden=False, update_time=ahead)])
    await backend.publish(places=[Place(place_id="cafe", hidden=True)])
    assert await seen_by(backend, "stranger") == set()


async def test_a_hide_that_loses_to_a_senders_fast_clock_is_not_acknowledged(backend, monkeypatch):
    monkeypatch.setattr(applied, "WAIT_SECONDS", 0.3)
    ahead = pack(PLACES, None, [place("cafe", hidden=False)], clock.now() + clock.MINUTE)
    async with aclosing(open_log(backend.settings)) as log:
        await log.append(ahead)
    hide = partial(backend.publish, places=[Place(place_id="cafe", hidden=True)])
    await asyncio.wait_for(when_available(hide), 30)
    assert await seen_by(backend, "stranger") == set()


async def test_a_copy_of_the_data_folder_undoes_no_update(empty, tmp_path):
    (folder := tmp_path / "data").mkdir()
    rows = (f"{name},{name},Bar,40.4,-3.7,false" for name in "abcd")
    (folder / "places.csv").write_text("\n".join(["id,name,category,lat,lon,private", *rows]))
    os.utime(folder / "places.csv", (1e9, 1e9))
    await load(read_folder(folder), publish := remote_handler(empty.channel, "Publish"))
    await empty.publish(places=[Place(place_id="a", private=True), Place(place_id="b", name="New")])
    await empty.call("DeletePlace", place_id="c")
    await asyncio.sleep(0.02)  # files' times are coarser than the clock
    shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    assert (await load(read_folder(tmp_path / "copy"), publish))["erased"] == 1
    await empty.settle()
    assert {entry.name for entry in (await empty.recommend("stranger")).places} == {"New", "d"}


@pytest.mark.parametrize("over_http", [False, True])
async def test_a_banned_phrase_is_suggested_to_no_one_until_it_is_allowed(backend, over_http):
    backend.over_http = over_http
    await backend.publish(queries=[query(f"u{n}", "Rude Words") for n in range(ENOUGH)])
    for method, expected in (("BanPhrase", []), ("UnbanPhrase", ["Rude Words"])):
        await backend.call(method, text="RUDE, words!")
        await backend.settle()
        assert [await backend.suggest(user, "ru") for user in ("u0", "stranger")] == [expected] * 2
    with pytest.raises(InvalidInput, match="text is required"):
        await backend.call("BanPhrase", text=" ")


async def test_a_deleted_place_is_gone_and_its_id_starts_anew(backend):
    await backend.publish(places=[place("bar")], check_ins=crowd_at("bar"))
    backend.over_http = True
    for place_id in ("bar", "bobs-home"):
        await backend.call("DeletePlace", place_id=place_id)
    [rejection] = (await backend.call("Publish", places=[BOBS_HOME])).rejected
    await backend.settle()
    assert rejection.erased and await backend.suggest("visitor-0") == ["cafe"]
    assert await seen_by(backend, "bob") == await seen_by(backend, "visitor-0") == {"cafe"}

    await backend.publish(places=[place("bar"), place("new", private=False)])
    await backend.publish(check_ins=[check_in(f"late-{n}", "bar") for n in range(ENOUGH)])
    assert await seen_by(backend, "visitor-0") == {"cafe", "new"}


@pytest.mark.parametrize("file_first", [False, True])
async def test_a_file_does_not_publish_what_only_publish_has_called_a_home(backend, file_first):
    updates = [Place(place_id="p", category="Home"), place("p", private=False, undated=True)]
    for update in updates[::-1] if file_first else updates:
        await backend.publish(places=[update])
    assert await seen_by(backend, "stranger") == {"cafe"}
    await backend.publish(places=[Place(place_id="p", private=False)])
    assert await seen_by(backend, "stranger") == {"cafe", "p"}
