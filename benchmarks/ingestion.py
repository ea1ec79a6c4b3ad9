"""From Publish to the store: rates, freshness and size."""

import asyncio
import itertools
import json
import os
import random
import re
import sys
import time
from contextlib import aclosing, closing

import aiohttp
import numpy as np
from valkey import Valkey

from benchmarks import driver
from benchmarks.peers import ROOT, environment_of
from benchmarks.rig import OTHER_CORE, SERVER_CORE
from wherenext.common import clock
from wherenext.common.console import print_table
from wherenext.datasets.dataset import count_events
from wherenext.datasets.publish import load
from wherenext.domain.kinds import CHECK_INS, Topic
from wherenext.domain.window import WINDOW_SIZE, Window, user_hash
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.log.topics import create_topics
from wherenext.storage.records import pack
from wherenext.storage.store import Write
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.transport.grpc_client import open_channel, remote_handler
from wherenext.v1.events_pb2 import PublishRequest
from wherenext.v1.recommender_pb2 import RecommendRequest
from wherenext.v1.resources_pb2 import CheckIn

BOTH_CORES = (SERVER_CORE, OTHER_CORE)


async def load_rate(rig):
    settings, dataset = rig.settings, rig.dataset
    async with (
        rig.service("features", cores=BOTH_CORES),
        rig.service("scoring", cores=BOTH_CORES),
        rig.service("gateway", cores=BOTH_CORES),
        aclosing(KafkaLog(settings)) as log,
        open_channel(f"127.0.0.1:{settings.grpc_port}") as channel,
    ):
        os.sched_setaffinity(0, BOTH_CORES)
        await asyncio.sleep(3)  # the JVM and the consumer group settle
        await log.backlog()
        started = time.perf_counter()
        await load(dataset, remote_handler(channel, "Publish"))
        while await log.backlog():
            await asyncio.sleep(0.05)
        events = count_events(dataset.check_ins) + count_events(dataset.queries)
        print(
            f"Load, until all is visible: {events / (time.perf_counter() - started):,.0f} events/s"
        )


async def features(rig):
    """The data's check-ins in time order, one a record, waiting in Kafka. Then the same dealt out
    to twenty times the users, so that a batch seldom has two events of one."""
    rows = []
    visits = sorted((e, user) for user, events in rig.dataset.check_ins.items() for e in events)
    for spread in (1, 20):
        settings = rig.settings.model_copy(update={"prefix": f"features{spread}"})
        create_topics(settings)
        check_ins = [e.as_check_in(f"{user}-{n % spread}") for n, (e, user) in enumerate(visits)]
        async with aclosing(KafkaLog(settings)) as log:
            for start in range(0, len(check_ins), 5000):
                records = (
                    pack(CHECK_INS, each.user_id.encode(), [each], clock.now())
                    for each in check_ins[start : start + 5000]
                )
                await log.append(list(itertools.chain(*records)))
        users = len({each.user_id for each in check_ins})
        costs = {"wherenext": await _our_cost(rig, settings, len(check_ins))}
        for library in ("faust", "quixstreams"):
            costs[library] = await _peer_cost(rig, settings, len(check_ins), library)
        rows += [
            (name, f"{users:,}", f"{1 / s:,.0f}", f"{cpu * 1e6:.0f}")
            for name, (s, cpu) in costs.items()
        ]
    print_table(("Worker", "Users", "Events/s", "CPU µs an event"), rows, "One event a record")


async def _our_cost(rig, settings, total):
    async def sample():
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as reply:
            applied = float(
                re.search(r"\nwherenext_records_applied_total (\S+)", await reply.text())[1]
            )
        cpu = driver.cpu_seconds({"": rig.processes.pid("features")})[""]
        return np.array([applied, time.perf_counter(), cpu])

    async with rig.service("features", settings) as port:
        while not (first := await sample())[0]:
            await asyncio.sleep(0.02)
        while (last := await sample())[0] < total:
            await asyncio.sleep(0.05)
    return (last - first)[1:] / (last - first)[0]


async def _peer_cost(rig, settings, total, library):
    python, result = sys.executable, settings.home / "peer.json"
    if library != "faust":
        python = environment_of(library, settings.cache) / "bin" / "python"
    arguments = [library, settings.kafka_servers, topic_name(settings, Topic.EVENTS), str(total)]
    os.sched_setaffinity(0, [SERVER_CORE])
    rig.processes.start(library, [python, ROOT / "benchmarks/peers/streams.py", *arguments, result])
    os.sched_setaffinity(0, [OTHER_CORE])
    await rig.processes.finish(library)
    return np.array(json.loads(result.read_text())) / total


async def freshness(rig):
    """At 1,000 events a second, one a call. One in 25 is a newcomer's, who then polls."""
    chance, delays = random.Random(0), []
    users, places = list(rig.dataset.check_ins), rig.dataset.places
    async with (
        rig.service("features", cores=BOTH_CORES),
        rig.service("scoring", cores=BOTH_CORES),
        rig.service("gateway", cores=BOTH_CORES),
        open_channel(f"127.0.0.1:{rig.settings.grpc_port}") as channel,
        aclosing(KafkaLog(rig.settings)) as log,
    ):
        publish, recommend = (remote_handler(channel, name) for name in ("Publish", "Recommend"))

        async def check_in(number):
            user = chance.choice(users) if number % 25 else f"newcomer-{chance.random()}"
            started, now = time.perf_counter(), clock.timestamp(clock.now())
            event = CheckIn(user_id=user, place_id=chance.choice(places).place_id, event_time=now)
            await publish(PublishRequest(check_ins=[event]))
            if number % 25 == 0:
                while not (await recommend(RecommendRequest(user_id=user))).model_version:
                    await asyncio.sleep(0.002)
                delays.append(time.perf_counter() - started)

        await check_in(0)  # the group has formed
        await log.backlog()
        for seconds in (3, 5 * rig.seconds):  # the first warms up
            delays.clear()
            await driver.latency_ms(check_in, range(25), id, 1000, seconds)
    p50, p99 = np.quantile(delays, [0.5, 0.99]) * 1000
    print(f"Publish to a changed answer at 1,000 events/s: p50 {p50:.0f} ms, p99 {p99:.0f} ms\n")


async def store_size(rig):
    """Copies of the data's full windows, under more and more users' keys."""
    full = [e for e in rig.dataset.check_ins.values() if len(e) >= WINDOW_SIZE]
    windows = [
        Window().merged(events).encode() for events in full or rig.dataset.check_ins.values()
    ]
    uuid = [
        Window().merged(e._replace(event_id=f"{n:036}") for n, e in enumerate(events)).encode()
        for events in full
    ]
    settings, chance, rows = (
        rig.settings.model_copy(update={"prefix": "size"}),
        random.Random(0),
        [],
    )
    keys = [CHECK_INS.window_key(user_hash(str(number))) for number in range(1_010_000)]
    with closing(Valkey.from_url(settings.valkey_url.get_secret_value())) as server:
        server.config_set("appendonly", "no")
        async with aclosing(ValkeyStore(settings)) as state:
            for start, stop, values in (
                (0, 10**4, windows),
                (10**4, 10**6, windows),
                (10**6, len(keys), uuid),
            ):
                before = server.info("memory")["used_memory"]
                for at in range(start, stop if values else start, 5000):
                    writes = zip(keys[at : at + 5000], itertools.cycle(values))
                    await state.compare_and_set([Write(key, None, value) for key, value in writes])
                size = (server.info("memory")["used_memory"] - before) / (stop - start)
                times = []
                for asked in [chance.choices(keys[:stop], k=16) for _ in range(3000)]:
                    started = time.perf_counter()
                    await state.read(asked)
                    times.append(time.perf_counter() - started)
                name = f"{stop:,}" + (", the last with 36-character event ids" * (values is uuid))
                rows.append((name, f"{size:,.0f}", f"{np.median(times) * 1e6:.0f}"))
        for at in range(0, len(keys), 10_000):
            server.delete(*(b"size:" + key for key in keys[at : at + 10_000]))
    print_table(("Users", "Bytes a full window", "µs to read 16"), rows, "The store")
