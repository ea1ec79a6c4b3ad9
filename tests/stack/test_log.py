"""What both logs promise about time and expiry."""

import asyncio
from contextlib import aclosing

import pytest

from tests.support.kafka_admin import commit_as_the_features_group
from wherenext.common import clock
from wherenext.domain.kinds import Topic
from wherenext.storage.log import ProducedRecord, read_all
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.sqlite import SqliteLog


@pytest.fixture(params=["embedded", pytest.param("stack", marks=pytest.mark.stack)])
def settings(request):
    return request.getfixturevalue("stack_settings") if request.param == "stack" else None


@pytest.fixture
async def log(settings, tmp_path):
    async with aclosing(KafkaLog(settings) if settings else SqliteLog(tmp_path / "log")) as opened:
        yield opened


async def everything_in(log, topic):
    return [record async for record in read_all(log, topic)]


async def logged_one_by_one(log, topic, count):
    for number in range(count):
        await log.append([ProducedRecord(topic, b"%d" % (number % 3), b"%d" % number)])
        await asyncio.sleep(0.002)  # Kafka's times are in milliseconds
    return await everything_in(log, topic)


async def test_offsets_after_a_time_are_of_the_first_later_records(log):
    async def stops():
        return {number: span.stop for number, span in (await log.spans(Topic.EVENTS)).items()}

    assert await log.offsets_after(Topic.EVENTS, 0) == await stops()
    records = await logged_one_by_one(log, Topic.EVENTS, 6)
    await log.append([ProducedRecord(Topic.PLACES, None, b"elsewhere")])
    for time in (-clock.DAY, *(r.time + shift for r in records for shift in (-1, 0, 1))):
        firsts = {r.partition: r.offset for r in reversed(records) if r.time > time}
        assert await log.offsets_after(Topic.EVENTS, time) == await stops() | firsts


@pytest.mark.parametrize("topic", [Topic.PLACES, Topic.WEATHER])
async def test_only_what_is_archived_and_applied_and_old_expires(log, settings, topic):
    async def applied_through(record):
        if settings:
            commit_as_the_features_group(settings, topic, record.offset + 1)
        else:
            await log._mark_applied(record.offset)

    async def left_after(archived, before):
        await log.expire({topic: {0: archived.offset} if archived else {}}, before)
        return await everything_in(log, topic)

    records, future = await logged_one_by_one(log, topic, 5), clock.now() + clock.DAY
    assert await left_after(records[-1], future) == records
    await applied_through(records[0])
    assert await left_after(None, future) == records
    assert await left_after(records[-1], future) == records[1:]
    await applied_through(records[-1])
    assert await left_after(records[1], future) == records[2:]
    assert await left_after(records[-1], records[3].time) == records[3:]
    assert await left_after(records[-1], future) == []
    assert len(await logged_one_by_one(log, topic, 1)) == 1
