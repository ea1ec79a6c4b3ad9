"""Other languages' producers, and what a shared Kafka's owner would run."""

import asyncio
import json
import os
import sys
from contextlib import closing

from confluent_kafka import Producer
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from tests.support.api import eventually
from tests.support.builders import check_in
from tests.support.programs import ROOT, run
from tests.support.services import services
from wherenext.domain.kinds import Topic
from wherenext.local.downloads import Programs
from wherenext.process.supervisor import WHERENEXT
from wherenext.storage.log.kafka_config import topic_name
from wherenext.trainer.archiver.job import archive_once
from wherenext.v1.records_pb2 import Record

EXAMPLES = ROOT / "examples"


async def test_java_and_librdkafka_producers_need_only_the_wire_contract(stack_settings):
    programs, topic = Programs(stack_settings.cache), topic_name(stack_settings, Topic.EVENTS)
    java = programs.java(), "-cp", programs.kafka_jars() / "*", EXAMPLES / "SendCheckIn.java"
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    async with services(stack_settings, "gateway", "features") as (api, _, log):
        for example in (java, (sys.executable, EXAMPLES / "kafka_producer.py")):
            await asyncio.to_thread(run, *example, stack_settings.kafka_servers, topic)
        for codec in codecs:
            producer = Producer(
                {"bootstrap.servers": stack_settings.kafka_servers, "compression.type": codec}
            )
            producer.produce(
                topic, Record(check_ins=[check_in("ada", codec)] * 50).SerializeToString()
            )
            assert producer.flush(30) == 0
        await api.settle()
        window = await api.call("GetUser", user_id="ada")
        assert {each.place_id for each in window.check_ins} == {
            "from-java",
            "from-librdkafka",
            *codecs,
        }
        assert (await archive_once(stack_settings, log))["archived_rows"] == 202


async def test_dead_letters_are_listed_and_replayed_but_bring_back_no_one_deleted(stack_settings):
    async def command(*arguments):
        environment = os.environ | stack_settings.environment()
        done = await asyncio.to_thread(
            run, *WHERENEXT, "dead-letters", *arguments, "--json", env=environment
        )
        return json.loads(done.stdout)

    async def visits_of(user):
        return list((await api.call("GetUser", user_id=user)).check_ins)

    producer = Producer({"bootstrap.servers": stack_settings.kafka_servers})
    misplaced = Record(check_ins=[check_in("ada", "cafe"), check_in("gone", "cafe")])
    for value in (misplaced.SerializeToString(), b"\xff"):
        producer.produce(topic_name(stack_settings, Topic.PLACES), value)
    assert producer.flush(30) == 0
    async with services(stack_settings, "gateway", "features") as (api, _, _):
        await api.settle()
        await api.call("DeleteUser", user_id="gone")
        [letter] = await command("list", "--reason", "events topic")
        assert (letter["topic"], letter["offset"]) == ("places", 0) and not await visits_of("ada")
        for _ in range(2):
            assert await command("replay") == {"replayed_items": 2, "letters_still_refused": 1}
        await api.settle()
        assert await eventually(lambda: visits_of("ada")) == [check_in("ada", "cafe")]
        assert not await visits_of("gone")


def test_one_command_checks_and_corrects_the_topics(stack_settings):
    def topics(*options, check=True):
        environment = os.environ | stack_settings.environment() | {"WHERENEXT_PARTITIONS": "8"}
        return run(*WHERENEXT, "topics", *options, env=environment, check=check)

    places, served = (topic_name(stack_settings, t) for t in (Topic.PLACES, Topic.SERVED))
    with closing(KafkaAdminClient(bootstrap_servers=stack_settings.kafka_servers)) as admin:
        admin.alter_configs([ConfigResource("TOPIC", places, {"cleanup.policy": "compact"})])
        admin.delete_topics([served])
    refusal = topics("--check", check=False)
    assert refusal.returncode == 1
    for problem in (
        "has 6 partitions",
        f"{places} has cleanup.policy=compact",
        f"{served} is missing",
    ):
        assert problem in refusal.stderr
    topics()
    assert "as they should be" in topics("--check").stdout
