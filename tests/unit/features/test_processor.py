"""Applying records, with the interleavings that a crash or a rival worker would cause."""

import pytest

from tests.support.builders import NOW, check_in, nothing
from wherenext.domain import distinct_users
from wherenext.domain.kinds import CHECK_INS, Topic
from wherenext.domain.places import parse_place, place_key
from wherenext.domain.window import Window, user_hash
from wherenext.errors import Unavailable
from wherenext.features.processor import EventProcessor
from wherenext.storage.log import ConsumedRecord
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.v1.records_pb2 import Record


class Interrupted(SqliteStore):
    """Runs `interruption` once, just before the nth compare-and-set."""

    countdown, interruption = -1, None

    async def compare_and_set(self, writes):
        self.countdown -= 1
        if self.countdown == 0:
            await self.interruption()
        return await super().compare_and_set(writes)


def process(processor, *check_ins, commit=nothing):
    value = Record(check_ins=check_ins).SerializeToString()
    return processor.process([ConsumedRecord(Topic.EVENTS, 0, 0, NOW, value)], commit)


async def state_of(opened):
    window, cafe = await opened.read([CHECK_INS.window_key(user_hash("ada")), place_key("cafe")])
    return [event.subject for event in Window.decode(window).events], distinct_users.size(
        parse_place(cafe).crowd
    )


@pytest.fixture(params=[1, 2], ids=["before the count", "before the window"])
async def interrupted(request, tmp_path):
    opened = Interrupted(tmp_path / "store")
    opened.countdown = request.param
    yield opened, EventProcessor(opened, None, list)
    await opened.aclose()


async def test_a_worker_that_was_overtaken_merges_with_the_newer_state(interrupted):
    opened, processor = interrupted
    rival = (check_in("ada", "bar", -1), check_in("bob", "cafe"))
    opened.interruption = lambda: process(processor, *rival)
    await process(processor, check_in("ada", "cafe", -2))
    assert await state_of(opened) == (["bar", "cafe"], 2)


async def test_an_outage_in_mid_batch_loses_and_doubles_nothing(interrupted):
    async def fail():
        raise Unavailable("down")

    opened, processor = interrupted
    opened.interruption = fail
    await process(processor, check_in("ada", "cafe"))
    assert await state_of(opened) == (["cafe"], 1)


async def test_offsets_are_committed_only_after_the_state_and_the_dead_letters(tmp_path):
    store, log = SqliteStore(tmp_path / "store"), SqliteLog(tmp_path / "log")
    seen = []

    async def commit():
        seen.append((await state_of(store), len(await log.read(Topic.DEAD_LETTERS, {}, 9))))

    good, bad = check_in("ada", "cafe"), check_in("ada", "")
    await process(EventProcessor(store, log, list), good, bad, commit=commit)
    assert seen == [((["cafe"], 1), 1)]
    await store.aclose()
    await log.aclose()
