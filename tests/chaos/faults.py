"""Each fault, and what must hold while it lasts. One that returns seconds timed its recovery."""

import asyncio
import os
import shutil
import signal
import time
from collections import Counter
from contextlib import closing
from functools import partial

import grpc
import psutil
import pytest
from kafka import KafkaAdminClient, TopicPartition
from valkey import Valkey

from tests.support.api import eventually
from tests.support.services import is_drained
from wherenext.domain.kinds import CHECK_INS, Topic
from wherenext.domain.window import user_hash
from wherenext.errors import Unavailable, WherenextError
from wherenext.process.lifecycle import when_available
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.log.topics import create_topics
from wherenext.trainer.archiver.job import archive_once
from wherenext.v1.recommender_pb2 import RecommendRequest
from wherenext.v1.recommender_pb2_grpc import RecommenderStub
from wherenext.v1.resources_pb2 import CheckIn


async def kill_a_worker(system, traffic):
    await system.stop(name := f"features-{traffic.chance.choice((1, 2))}", signal.SIGKILL)
    seconds = await traffic.seconds_until_fresh()
    await system.start(name)
    return max(seconds, await traffic.seconds_until_fresh())


async def add_a_worker(system, traffic):
    await system.start("features-3")
    seconds = await traffic.seconds_until_fresh()
    await system.stop("features-3", signal.SIGTERM)
    return max(seconds, await traffic.seconds_until_fresh())


async def pause_a_worker(system, traffic):
    pid = system.processes.pid(f"features-{traffic.chance.choice((1, 2))}")
    os.kill(pid, signal.SIGSTOP)
    try:
        seconds = await traffic.seconds_until_fresh()  # so its session has timed out
    finally:
        os.kill(pid, signal.SIGCONT)
    await asyncio.sleep(1.5)
    return max(seconds, await traffic.seconds_until_fresh())


async def kill_kafka(system, traffic):
    async def publish_has_failed():
        return traffic.outcomes["Publish", "UNAVAILABLE"]

    await system.stop("kafka", signal.SIGKILL)
    answered = traffic.outcomes.copy()
    await eventually(publish_has_failed)
    assert (traffic.outcomes - answered)["Ask", "SOURCE_MODEL"]
    assert await system.metric("scoring-1", "wherenext_store_usable") == 1
    await system.servers.start_kafka()
    await traffic.seconds_until_fresh()
    del traffic.outcomes["Publish", "UNAVAILABLE"]


async def kill_valkey(system, traffic, meanwhile=lambda: None):
    async def has_noticed():
        usable = [await system.metric(f"scoring-{n}", "wherenext_store_usable") for n in (1, 2)]
        return not any(usable)

    async def goes_on():
        since = traffic.outcomes - answered
        assert not since["Ask", "SOURCE_MODEL"]
        return since["Ask", "SOURCE_FALLBACK"] and since["Publish", "OK"]

    await system.stop("valkey", signal.SIGKILL)
    async with traffic.not_asking():  # so that no earlier answer is still on its way
        await eventually(has_noticed)
    answered = traffic.outcomes.copy()
    await eventually(goes_on)
    with pytest.raises(Unavailable, match="has not taken effect"):
        await traffic.hide_a_place()
    assert await system.log.backlog()
    meanwhile()
    await system.servers.start_valkey()
    await traffic.seconds_until_fresh()
    await eventually(traffic.shows_only_the_spared)


async def restore_an_older_snapshot(system, traffic):
    live, snapshot = system.settings.home / "valkey", system.settings.home / "snapshot"
    with closing(Valkey.from_url(system.settings.valkey_url.get_secret_value())) as valkey:
        valkey.config_set("auto-aof-rewrite-percentage", 0)
        while valkey.info("persistence")["aof_rewrite_in_progress"]:
            await asyncio.sleep(0.1)
    shutil.copytree(live, snapshot)
    await traffic.take_things_away()
    await asyncio.sleep(2)
    await kill_valkey(system, traffic, lambda: (shutil.rmtree(live), snapshot.rename(live)))


async def empty_valkey(system, traffic):
    """By then the older events are in the archive alone."""
    await traffic.take_things_away()
    applied = [each for each in await system.log.progress() if each.topic == Topic.EVENTS]
    await archive_once(system.settings, system.log)
    name = topic_name(system.settings, Topic.EVENTS)
    with closing(KafkaAdminClient(bootstrap_servers=system.settings.kafka_servers)) as admin:
        admin.delete_records(
            {
                TopicPartition(name, each.partition): max(each.committed // 2, each.span.start)
                for each in applied
            }
        )
    await kill_valkey(system, traffic, lambda: shutil.rmtree(system.settings.home / "valkey"))


async def lose_kafka(system, traffic):
    """What came after the archiver's last run is then in Valkey alone, until its next."""
    await archive_once(system.settings, system.log)
    await traffic.take_things_away()
    async with (
        traffic.not_publishing()
    ):  # what neither the store nor the archive has, would be lost
        await eventually(lambda: is_drained(system.log))
        await _replace(system, "kafka")
    await traffic.seconds_until_fresh()
    await when_available(lambda: archive_once(system.settings, system.log))
    await kill_valkey(system, traffic, lambda: shutil.rmtree(system.settings.home / "valkey"))


async def restore_a_backup(system, traffic):
    """A new Kafka and a new Valkey, with only the archive and the models."""
    await traffic.take_things_away()
    async with traffic.not_publishing():
        await archive_once(system.settings, system.log)
        await _replace(system, "kafka", "valkey")
    seconds = await traffic.seconds_until_fresh()
    await eventually(traffic.shows_only_the_spared)
    report = await when_available(lambda: archive_once(system.settings, system.log))
    assert report["archived_rows"] and not report["gaps"]
    for key in [key for key in traffic.outcomes if "neither the store nor the log" in key[1]]:
        del traffic.outcomes[key]
    return seconds


async def _replace(system, *servers):
    """With empty ones. Feature workers then stop, and whatever runs them starts them again."""
    for name in servers:
        await system.stop(name, signal.SIGKILL)
        shutil.rmtree(system.settings.home / name)
    if "valkey" in servers:
        await system.servers.start_valkey()
    await system.servers.start_kafka()
    await asyncio.to_thread(create_topics, system.settings)
    for name in (workers := ("features-1", "features-2")):
        with pytest.raises(WherenextError, match="exited with status 1"):
            await asyncio.wait_for(system.processes.finish(name), 120)
        del system.metrics_ports[name]
    await system.start(*workers)


async def break_windows(system, traffic):
    users = sorted(
        {user for user, kind in traffic.acknowledged if kind is CheckIn}
        - traffic.merged_into.keys()
    )
    await traffic.seconds_until_fresh()
    lost, damaged = (
        f"{system.settings.prefix}:".encode() + CHECK_INS.window_key(user_hash(user))
        for user in users[:2]
    )
    with closing(Valkey.from_url(system.settings.valkey_url.get_secret_value())) as valkey:
        valkey.set(damaged, b"\xff")
        valkey.delete(lost)
    seconds = await traffic.seconds_until_fresh()
    for user in users[:2]:
        assert (await traffic.window(user)).check_ins or user in traffic.deleted
    return seconds


async def terminate_each_service(system, traffic):
    names = [
        f"{service}-{traffic.chance.choice((1, 2))}"
        for service in ("gateway", "scoring", "features")
    ]
    for name in names:
        await system.stop(name, signal.SIGTERM)
    await system.start(*names)
    return await traffic.seconds_until_fresh()


async def overload(system, traffic):
    """Costly requests, so that one Python client can send five times their top rate."""
    name, loop = "scoring-1", asyncio.get_running_loop()
    request = RecommendRequest(
        user_id="u0", limit=100, categories=[f"c{n}" for n in range(999)] + [""]
    )
    request.exclude_place_ids.extend(request.categories)
    body, memory = (
        request.SerializeToString(),
        psutil.Process(system.processes.pid(name)).memory_info,
    )
    async with grpc.aio.insecure_channel(f"127.0.0.1:{system.ports[name]}") as channel:
        call = channel.unary_unary("/wherenext.v1.Recommender/Recommend")

        async def timed():
            started = time.perf_counter()
            try:
                code = await call(body, timeout=60) and "OK"
            except grpc.RpcError as error:
                code = error.code().name
            return code, time.perf_counter() - started

        async def offer(rate, seconds):
            started, tasks = loop.time(), []
            while (due := int((loop.time() - started) * rate)) < rate * seconds:
                tasks += [loop.create_task(timed()) for _ in range(due - len(tasks))]
                await asyncio.sleep(0.002)
            return await asyncio.gather(*tasks)

        started = loop.time()
        for _ in range(10):
            await asyncio.gather(*(timed() for _ in range(64)))
        top = 640 / (loop.time() - started)
        await offer(5 * top, 1)
        before, results = memory().rss, await offer(5 * top, 3)
        codes, grown = Counter(code for code, _ in results), memory().rss - before
        refusals = sorted(seconds for code, seconds in results if code != "OK")
        assert "OK" in codes and refusals and grown < 50e6, (codes, grown)
        assert set(codes) <= {"OK", "RESOURCE_EXHAUSTED", "CANCELLED"}, codes
        after = await timed()
        assert after[0] == "OK"
    print(
        f"    {5 * top:,.0f}/s offered: {codes['OK'] / 3:,.0f}/s answered, "
        f"{codes['CANCELLED'] / len(refusals):.0%} of refusals by gRPC's core, the median in "
        f"{refusals[len(refusals) // 2] * 1000:.0f} ms, {grown / 1e6:+.0f} MB; the next call took "
        f"{after[1] * 1000:.0f} ms"
    )
    for key in [key for key in traffic.outcomes if key[1].startswith("RESOURCE_EXHAUSTED")]:
        del traffic.outcomes[key]


async def expire_deadlines(system, traffic):
    """Calls run out of time while their replica is frozen. It must not score them afterwards."""
    name, count = "scoring-1", 200  # fewer than it may queue, so none is refused as an overload
    pid, scored = (
        system.processes.pid(name),
        'wherenext_answers_total{source="fallback",task="recommend"}',
    )
    async with (
        traffic.not_asking(),  # so that the replica's count is of these calls alone
        grpc.aio.insecure_channel(f"127.0.0.1:{system.ports[name]}") as channel,
    ):
        ask = partial(RecommenderStub(channel).Recommend, RecommendRequest(user_id="stranger"))
        await ask()
        before = await system.metric(name, scored)
        os.kill(pid, signal.SIGSTOP)
        try:
            errors = await asyncio.gather(
                *(ask(timeout=0.5) for _ in range(count)), return_exceptions=True
            )
            await asyncio.sleep(0.2)
        finally:
            os.kill(pid, signal.SIGCONT)
        await ask()  # it is answered after all that came before it
        late = await system.metric(name, scored) - before - 1
    assert {error.code().name for error in errors} == {"DEADLINE_EXCEEDED"}
    assert 0 <= late <= count // 4, f"{late:.0f} of {count} expired calls were scored"


FAULTS = [
    *(kill_a_worker, add_a_worker, pause_a_worker, kill_kafka, restore_an_older_snapshot),
    *(empty_valkey, lose_kafka, restore_a_backup, break_windows),
    *(terminate_each_service, overload, expire_deadlines),
]
