"""The services as processes, on real Kafka and Valkey."""

import asyncio
import json
import os

import pytest
from kafka import KafkaProducer

from tests.support.api import eventually, running_embedded
from tests.support.builders import ENOUGH, at, check_in, ids, place, query
from tests.support.programs import run
from tests.support.services import is_ready, services
from wherenext.common import clock
from wherenext.datasets.publish import load
from wherenext.domain.kinds import Topic
from wherenext.errors import Unavailable
from wherenext.process.supervisor import WHERENEXT, free_ports
from wherenext.storage.log import ProducedRecord, kafka_config
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.kafka_config import topic_name
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1.recommender_pb2 import SOURCE_MODEL
from wherenext.v1.records_pb2 import DeadLetter, Record
from wherenext.v1.resources_pb2 import CheckIn


@pytest.fixture
def with_models(stack_settings, served):
    return stack_settings.model_copy(update={"home": served.settings.home})


async def test_a_check_in_through_kafka_changes_the_next_recommend(with_models, city, served):
    async with services(with_models, "gateway", "features", "scoring") as (api, processes, _):
        await load(city, remote_handler(api.channel, "Publish"))
        await api.settle()
        await eventually(lambda: is_ready(api))
        in_embedded_mode = ids(await served.recommend("user-1", request_time=at(0)))

        async def answer_unless(unwanted):
            response = await api.recommend("user-1", request_time=at(0))
            return not unwanted(ids(response)) and response

        before = await eventually(lambda: answer_unless(lambda found: found != in_embedded_mode))
        assert before.source == SOURCE_MODEL
        api.over_http = True
        await api.publish(check_ins=[check_in("user-1", ids(before)[-1])])
        assert await answer_unless(lambda found: found == ids(before))

        processes.stop("features")
        assert (await api.recommend("user-1")).source == SOURCE_MODEL
        processes.stop("scoring")
        with pytest.raises(Unavailable):
            await remote_handler(api.channel, "Recommend")(check_in("user-1", ""))


async def test_a_query_through_kafka_changes_the_next_suggest(with_models):
    async with services(with_models, "gateway", "features", "scoring") as (api, _, _):
        await eventually(lambda: is_ready(api))
        assert await api.suggest("ada", "vel") == []
        await api.publish(queries=[query("ada", "Velodrome")])
        response = await api.call("Suggest", user_id="ada", prefix="vel")
        assert ([s.text for s in response.suggestions], response.source) == (
            ["Velodrome"],
            SOURCE_MODEL,
        )
        assert await api.suggest("stranger", "vel") == []
        await api.publish(queries=[query(f"user-{n}", "Velodrome") for n in range(ENOUGH - 1)])
        assert await eventually(lambda: api.suggest("stranger", "vel")) == ["Velodrome"]


async def test_bad_records_go_to_dead_letters_and_block_nothing(stack_settings):
    tomorrow = clock.timestamp(clock.now() + clock.DAY)
    future = CheckIn(user_id="ada", place_id="bar", event_time=tomorrow)
    values = [
        b"\xff not protobuf",
        None,
        Record(format_version=9, check_ins=[check_in("ada", "bar")]).SerializeToString(),
        Record(places=[place("cafe")]).SerializeToString(),
        Record(receive_time=tomorrow, check_ins=[future]).SerializeToString(),
        Record(check_ins=[future, check_in("ada", "cafe")]).SerializeToString(),
    ]
    async with services(stack_settings, "gateway", "features") as (api, _, log):
        producer = KafkaProducer(bootstrap_servers=stack_settings.kafka_servers)
        for value in values:
            producer.send(topic_name(stack_settings, Topic.EVENTS), value, b"ada").get(30)
        producer.close()
        await api.settle()

        assert list((await api.call("GetUser", user_id="ada")).check_ins) == [
            check_in("ada", "cafe")
        ]
        letters = [
            DeadLetter.FromString(r.value) for r in await log.read(Topic.DEAD_LETTERS, {}, 99)
        ]
    causes = [
        "not a wherenext",
        "empty",
        "format_version",
        "places topic",
        "receive_time",
        "event_time",
    ]
    assert [letter.offset for letter in letters] == list(range(6))
    assert all(cause in letter.reason for cause, letter in zip(causes, letters, strict=True))
    assert letters[0].value == values[0]
    assert list(Record.FromString(letters[-1].value).check_ins) == [future]


async def test_publish_fails_honestly_without_kafka(stack_settings, monkeypatch):
    monkeypatch.setattr(kafka_config, "WAIT_SECONDS", 1)
    nowhere = stack_settings.model_copy(update={"kafka_servers": f"127.0.0.1:{free_ports(1)[0]}"})
    log = KafkaLog(nowhere)
    with pytest.raises(Unavailable, match="Kafka"):
        await log.append([ProducedRecord(Topic.EVENTS, b"ada", b"")])
    await asyncio.wait_for(log.aclose(), 30)


async def test_export_reads_the_servers_that_it_is_given_whatever_the_home_holds(stack_settings):
    async with running_embedded(stack_settings.home) as embedded:
        await embedded.publish(check_ins=[check_in("ada", "left-by-serve")])
    async with services(stack_settings, "gateway", "features") as (api, _, _):
        await api.publish(check_ins=[check_in("ada", "through-kafka")])
    everything = stack_settings.environment()
    servers = {
        name: everything[f"WHERENEXT_{name}"] for name in ("KAFKA_SERVERS", "VALKEY_URL", "PREFIX")
    }
    for settings, backend, place_id in (
        (servers, "stack", "through-kafka"),
        ({}, "embedded", "left-by-serve"),
    ):
        environment = os.environ | {f"WHERENEXT_{name}": v for name, v in settings.items()}
        command = *WHERENEXT, "export", "ada", "--home", stack_settings.home
        held = json.loads(run(*command, env=environment).stdout)
        events = held["windows"]["check_ins"]["events"] + held["log"]["events"]
        assert (held["backend"], [event["placeId"] for event in events]) == (
            backend,
            [place_id] * 2,
        )
