"""KafkaLog while the cluster changes under it."""

from contextlib import aclosing, closing, suppress
from functools import partial

import pytest
from kafka.admin import ConfigResource

from tests.support.api import eventually
from tests.support.kafka_admin import admin_of, commit_as_the_features_group, values_in
from tests.support.two_brokers import TwoBrokers
from wherenext.common import clock
from wherenext.domain.kinds import INPUT_TOPICS, Topic
from wherenext.errors import Unavailable
from wherenext.process.lifecycle import when_available
from wherenext.storage.log import ProducedRecord, kafka
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.log.topics import create_topics

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(TwoBrokers(tmp_path_factory.mktemp("brokers"))) as brokers:
        yield brokers


def place(value):
    return [ProducedRecord(Topic.PLACES, None, value)]


async def check_every_call(log, settings, value):
    """Takes a value through the log, until it has expired."""
    future = clock.now() + clock.DAY
    stop = (await log.spans(Topic.PLACES))[0].stop
    await log.append(place(value))
    assert await values_in(log, Topic.PLACES) == [value]
    assert await log.offsets_after(Topic.PLACES, future) == {0: stop + 1}
    commit_as_the_features_group(settings, Topic.PLACES, stop + 1)
    assert await log.backlog() == 0
    await log.expire({Topic.PLACES: {0: stop}}, future)
    assert await values_in(log, Topic.PLACES) == []
    assert await log.retention() == settings.log_retention


async def test_every_call_follows_moved_leaders_and_outlives_a_broker(cluster, monkeypatch):
    await cluster.run_only(1, 2)
    settings, unreplicated = cluster.new_topics(), cluster.new_topics()
    inputs = [topic_name(settings, topic) for topic in INPUT_TOPICS]
    await cluster.place([topic_name(unreplicated, t) for t in INPUT_TOPICS], [1])
    await cluster.place([topic_name(unreplicated, Topic.WEATHER)], [2])
    async with aclosing(KafkaLog(settings)) as log, aclosing(KafkaLog(unreplicated)) as partly_lost:
        identity = await log.identity()
        await log.backlog()  # makes the offsets topic, whose leader is the group's coordinator
        for replicas in ([1], [2], [1, 2], [2, 1]):
            await cluster.place([*inputs, "__consumer_offsets"], replicas)
            await check_every_call(log, settings, bytes(replicas))

        cluster.kill(2)
        await when_available(log.progress)
        await check_every_call(log, settings, b"after the kill")
        assert await log.identity() == identity

        await partly_lost.append(place(b"on the broker that is left"))
        assert len(await values_in(partly_lost, Topic.PLACES)) == 1
        monkeypatch.setattr(kafka, "WAIT_SECONDS", 0)
        with pytest.raises(Unavailable, match="LeaderNotAvailable"):
            await partly_lost.progress()


async def test_clients_carry_on_in_a_new_cluster_at_the_same_address(cluster):
    await cluster.run_only(1)
    settings = cluster.new_topics()
    async with aclosing(KafkaLog(settings)) as log, aclosing(KafkaLog(settings)) as newcomer:
        identity = await log.identity()
        await check_every_call(log, settings, b"before")
        await cluster.replace_with_an_empty_cluster()
        with pytest.raises(Unavailable, match="run `wherenext topics`"):
            await log.identity()
        create_topics(settings)
        assert await log.identity() != identity

        # With producer ids, the two would now share one, and Kafka would drop `log`'s as a repeat.
        for _ in range(3):
            await newcomer.append(place(b"newcomer"))
        await when_available(partial(log.append, place(b"after")))
        assert await values_in(log, Topic.PLACES) == [b"after"] + [b"newcomer"] * 3
        assert await log.backlog() == 4


async def test_an_expired_place_leaves_the_disk(cluster):
    async def is_on_disk():
        for segment in cluster.homes[1].glob(f"kafka/data/{name}-0/*.log*"):
            with suppress(FileNotFoundError):
                if b"a named home" in segment.read_bytes():
                    return True
        return False

    async def has_left():
        return not await is_on_disk()

    await cluster.run_only(1)
    settings = cluster.new_topics()
    name = topic_name(settings, Topic.PLACES)
    await cluster.place([name], [1])
    with admin_of(settings) as admin:
        admin.alter_configs([ConfigResource("TOPIC", name, {"segment.ms": "1"})])
    async with aclosing(KafkaLog(settings)) as log:
        await log.append(place(b"a named home"))
        assert await is_on_disk()
        commit_as_the_features_group(settings, Topic.PLACES, 1)
        await log.expire({Topic.PLACES: {0: 0}}, clock.now() + clock.DAY)
        await eventually(has_left)
