"""A replica that follows the store ends with the catalogue that training builds in one go."""

import random
from contextlib import aclosing

import pytest

from tests.support.builders import MADRID, NOW, TOKYO, at, check_in, consumed, place
from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import BANS, CHECK_INS, PLACES
from wherenext.domain.phrases import phrase_key
from wherenext.domain.window import user_hash
from wherenext.features.processor import EventProcessor
from wherenext.ranking.catalogue import Catalogue
from wherenext.scoring.catalogue_sync import CatalogueSync
from wherenext.scoring.suggest import SuggestAdapter
from wherenext.scoring.window_reader import WindowReader
from wherenext.storage.records import pack, unpack
from wherenext.storage.repairs import parse_found
from wherenext.storage.store import Write
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.v1.records_pb2 import PhraseBan
from wherenext.v1.resources_pb2 import Place


@pytest.fixture
async def store(tmp_path):
    async with aclosing(SqliteStore(tmp_path / "store.sqlite")) as store:
        yield store


async def write(store, kind, *items):
    now = NOW + clock.DAY
    await EventProcessor(store, None, None).write(
        unpack(consumed(pack(kind, None, items, now), now))
    )


def replica(store):
    phrases = SuggestAdapter(catalogue := Catalogue())
    return catalogue, phrases, CatalogueSync(store, WindowReader(store), catalogue, phrases)


@pytest.mark.parametrize("seed", range(30))
async def test_merges_chains_and_circles_come_out_the_same_in_any_order(store, seed):
    chance, names = random.Random(seed), "abcde"
    items = []
    for minutes in range(14):
        name, other = chance.sample(names, 2)
        update = chance.choice(
            [
                place(name, chance.choice([MADRID, TOKYO]), private=False),
                place(name),
                *[Place(place_id=name, merged_into=other)] * 2,
                Place(place_id=name, clear_fields=["merged_into"]),
            ]
        )
        update.update_time.CopyFrom(at(minutes))
        items += (PLACES, update), (CHECK_INS, check_in(chance.choice("xyz"), other, minutes))
    live, _, sync = replica(store)
    for kind, item in chance.sample(items, len(items)):
        await write(store, kind, item)
        if chance.random() < 0.5:
            await sync.catch_up()
    await sync.catch_up()

    whole = Dataset("", places=[item for kind, item in items if kind is PLACES]).catalogue()
    visits = [item for kind, item in items if kind is CHECK_INS]
    for name in names:
        ours, theirs = live.row_of(name), whole.row_of(name)
        assert live.public[ours] == whole.public[theirs]
        assert live.shown[ours] == whole.shown[theirs]
        if theirs:
            assert live.places[ours] == whole.places[theirs]
            visitors = {each.user_id for each in visits if whole.row_of(each.place_id) == theirs}
            assert live.verified_count[ours] == len(visitors)


@pytest.mark.parametrize("undated", [False, True])
async def test_a_catalogue_that_is_loaded_again_does_not_reach_scoring(store, undated):
    details = {"attributes": dict.fromkeys("abcdefgh", "1"), "other_names": ["x"], "prominence": 1}
    for minutes in range(3):
        rows = [place("bar", **details), place("copy", merged_into="bar")]
        for row in rows:
            row.MergeFrom(Place(update_time=at(minutes), undated=undated))
        await write(store, PLACES, *rows)
        assert [change.position for change in await store.changes(0, 9)] == [1, 2]


async def test_a_ban_that_the_store_loses_is_not_lifted(store, monkeypatch):
    _, phrases, sync = replica(store)
    calls = []
    monkeypatch.setattr(phrases, "set_banned", lambda *arguments: calls.append(arguments))
    await write(store, BANS, PhraseBan(text="rude"))
    await sync.catch_up()
    [value] = await store.read([key := phrase_key("rude")])
    await store.compare_and_set([Write(key, value, None, publish_change=True)])
    await sync.catch_up()
    assert calls == [("rude", True)]


async def test_a_window_that_is_repaired_just_after_a_read_is_not_taken_for_empty(store):
    await write(store, CHECK_INS, check_in("ada", "bar"))
    [window] = await store.read([key := CHECK_INS.window_key(user_hash("ada"))])
    assert await parse_found(store, {key: None}, lambda _, value: value) == ({key: window}, [])
