"""A system's life on the real stack: empty, learning, making mistakes, and forgetting."""

import asyncio
import itertools
import json
import os
from collections import Counter
from contextlib import aclosing, closing
from dataclasses import replace

import pytest
from kafka import KafkaAdminClient, TopicPartition

from tests.support.api import eventually
from tests.support.builders import NOW, check_in
from tests.support.services import is_ready, services
from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.datasets.publish import load
from wherenext.datasets.readers.values import parse_time
from wherenext.domain.kinds import CHECK_INS, Topic
from wherenext.process.lifecycle import running
from wherenext.process.supervisor import WHERENEXT
from wherenext.registry.deployment import Decision
from wherenext.registry.model_store import ModelStore
from wherenext.storage.archive import Archive
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.log.topics import create_topics
from wherenext.storage.records import pack
from wherenext.trainer.archiver.job import archive_once
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1.recommender_pb2 import SOURCE_FALLBACK


def until(dataset, day):
    end = parse_time("day", f"{day}T00:00Z", None)
    check_ins = {
        user: [e for e in events if e.time < end] for user, events in dataset.check_ins.items()
    }
    return replace(dataset, check_ins=check_ins, queries={})


async def command(settings, *arguments):
    process = await asyncio.create_subprocess_exec(
        *WHERENEXT,
        *arguments,
        env=os.environ | settings.environment(),
        stdout=asyncio.subprocess.PIPE,
    )
    output, _ = await process.communicate()
    assert process.returncode == 0
    return json.loads(output)


@pytest.mark.timeout(900)
async def test_nyc_month_by_month_under_constant_requests(stack_settings, real_data):
    nyc, store = read_folder(real_data / "nyc"), ModelStore(stack_settings.models)
    users = sorted(nyc.check_ins)[::5]  # a fifth of the city, to keep the tests short
    nyc = replace(nyc, check_ins={user: nyc.check_ins[user] for user in users})
    answered, current = Counter(), {}

    async def ask_constantly():  # a failed call ends the test
        for user in itertools.cycle(users[:3]):
            current["answer"] = await api.recommend(user)
            answered[current["answer"].model_version] += 1
            await asyncio.sleep(0.2)

    async def is_serving(version):
        return current["answer"].model_version == version

    async def stream_and_train(day, model, **changes):
        await load(until(nyc, day), remote_handler(api.channel, "Publish"))
        await api.settle()
        [decision] = (
            await command(
                api.settings.model_copy(update=changes),
                "run",
                "trainer",
                "--once",
                f"--model={model}",
            )
        )["decisions"]
        return decision

    quick = "caran:epochs=2,least_steps=0"
    async with services(stack_settings, "gateway", "features", "scoring") as (api, _, _):
        await eventually(lambda: is_ready(api))
        assert (await api.recommend(users[0])).source == SOURCE_FALLBACK
        async with running(ask_constantly()):
            first = await stream_and_train("2012-06-01", quick)
            assert (
                first["action"] == "won" and first["figures"]["lead"]["decayed-counts"]["low"] > 0
            )
            await eventually(lambda: is_serving(first["version"]))
            assert (await stream_and_train("2012-06-01", quick))["action"] == "waiting"

            worse = await stream_and_train("2012-08-01", "popular-nearby")
            assert worse["action"] == "held back" and "live" in worse["reason"]
            second = await stream_and_train("2012-08-01", quick)
            assert (second["action"], second["against"]) == ("won", first["version"])
            await eventually(lambda: is_serving(second["version"]))
            older, newer = (store.manifest("recommend", d["version"]) for d in (first, second))
            assert (
                older.trained_through_micros
                < newer.held_out_from_micros
                < newer.trained_through_micros
            )
            streamed = until(nyc, "2012-08-01").check_ins.values()
            assert newer.trained_through_micros == max(
                e.time for events in streamed for e in events
            )

            [graph] = (
                n for n in store.folder.names(f"recommend/bundles/{worse['version']}") if "top" in n
            )
            store.folder.write(graph, store.folder.read(graph)[:100])
            store.record("recommend", Decision(action="promoted", version=worse["version"]))

            async def is_refused():
                return "checksum" in (api.settings.home / "logs" / "scoring.log").read_text()

            await eventually(is_refused)
            assert await is_serving(second["version"])

            for _ in range(2):
                await command(api.settings, "models", "rollback", "--json")
            await eventually(lambda: is_serving(first["version"]))
            again = await stream_and_train("2012-08-01", "decayed-counts", gate_tolerance=1)
            assert again["action"] == "held back" and "rollback" in again["reason"]
            assert await is_serving(first["version"])
    assert set(answered) == {"", first["version"], second["version"]} and answered.total() > 500


async def test_what_retention_took_before_it_was_archived_is_reported(stack_settings):
    settings = stack_settings.model_copy(update={"log_retention_days": 1})
    create_topics(settings)
    async with aclosing(KafkaLog(settings)) as log:
        assert await log.retention() == clock.DAY

        async def publish(minutes):
            await log.append(
                [
                    m
                    for n in minutes
                    for m in pack(CHECK_INS, b"ada", [check_in("ada", "p", n)], NOW)
                ]
            )

        await publish(range(-10, -7))
        assert (await archive_once(settings, log))["gaps"] == []
        await publish(range(-7, 0))
        [partition] = Archive(settings.archive).offsets(Topic.EVENTS)
        with closing(KafkaAdminClient(bootstrap_servers=settings.kafka_servers)) as admin:
            admin.delete_records({TopicPartition(topic_name(settings, Topic.EVENTS), partition): 8})
        report, later = await archive_once(settings, log), await archive_once(settings, log)
    assert report["gaps"] == later["gaps"] == [f"events partition {partition}, offsets 3 to 7"]
    assert (report["archived_rows"], later["archived_rows"]) == (2, 0)
    assert 0 < report["retention_used"] < 0.01
