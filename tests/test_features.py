"""Applying records, with the interleavings that a crash or a rival worker would cause."""

import pytest

from tests.support import NOW, check_in
from wherenext.domain import distinct_users
from wherenext.domain.keys import CHECK_INS_PREFIX, PLACE_PREFIX
from wherenext.domain.places import parse_place
from wherenext.domain.window import Window, user_hash
from wherenext.errors import Unavailable
from wherenext.features.processor import EventProcessor
from wherenext.storage.log import ConsumedRecord, Topic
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


def batch(*check_ins):
    return [
        ConsumedRecord(Topic.EVENTS, 0, 0, NOW, Record(check_ins=check_ins).SerializeToString())
    ]


async def state_of(opened):
    window, cafe = await opened.read([CHECK_INS_PREFIX + user_hash("ada"), PLACE_PREFIX + b"cafe"])
    return [event.subject for event in Window.decode(window).events], distinct_users.size(
        parse_place(cafe).crowd
    )


@pytest.fixture(params=[1, 2], ids=["before the crowd", "before the window"])
async def interrupted(request, tmp_path):
    opened = Interrupted(tmp_path / "store")
    opened.countdown = request.param
    yield opened, EventProcessor(opened, None, list)
    await opened.aclose()


async def test_a_worker_that_was_overtaken_merges_with_the_newer_state(interrupted):
    opened, features = interrupted
    rival = batch(check_in("ada", "bar", -1), check_in("bob", "cafe"))
    opened.interruption = lambda: features.apply(rival)
    await features.apply(batch(check_in("ada", "cafe", -2)))
    assert await state_of(opened) == (["bar", "cafe"], 2)


async def test_an_outage_in_mid_batch_loses_and_doubles_nothing(interrupted):
    async def fail():
        raise Unavailable("down")

    opened, features = interrupted
    opened.interruption = fail
    await features.apply(batch(check_in("ada", "cafe")))
    assert await state_of(opened) == (["cafe"], 1)
