"""KafkaLog on one broker: what only Kafka has."""

import asyncio
from contextlib import aclosing

import pytest

from tests.support.api import eventually
from tests.support.kafka_admin import admin_of
from wherenext.domain.kinds import INPUT_TOPICS, Topic
from wherenext.errors import Unavailable
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.log.topics import create_topics


@pytest.fixture
async def log(stack_settings):
    async with aclosing(KafkaLog(stack_settings)) as opened:
        yield opened


async def delete_topic(settings, topic):
    name = topic_name(settings, topic)
    with admin_of(settings) as admin:
        admin.delete_topics([name])
        await eventually(lambda: asyncio.sleep(0, name not in admin.list_topics()))


async def test_the_identity_changes_only_when_an_input_topic_is_made_anew(log, stack_settings):
    seen = [await log.identity()]
    await delete_topic(stack_settings, Topic.SERVED)
    create_topics(stack_settings.model_copy(update={"partitions": stack_settings.partitions + 1}))
    async with aclosing(KafkaLog(stack_settings)) as other:
        assert await log.identity() == await other.identity() == seen[0]
    for topic in INPUT_TOPICS:
        await delete_topic(stack_settings, topic)
        with pytest.raises(Unavailable, match="run `wherenext topics`"):
            await log.identity()
        create_topics(stack_settings)
        seen.append(await log.identity())
    assert len(set(seen)) == len(seen)
