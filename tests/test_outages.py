"""Servers that go away and come back, disks that fill, and state that cannot be read."""

import asyncio
import itertools
import json
import resource
import signal
from contextlib import aclosing, closing
from functools import partial

import pytest
from kafka import KafkaAdminClient, TopicPartition
from valkey import Valkey

from tests.chaos import faults
from tests.chaos.run import run_chaos
from tests.stack import is_ready, services, start
from tests.support import check_in, connected, crowd_at, eventually, ids, place
from wherenext.domain.keys import CHECK_INS_PREFIX
from wherenext.domain.window import user_hash
from wherenext.errors import Unavailable, WherenextError
from wherenext.process.lifecycle import when_available
from wherenext.process.supervisor import WHERENEXT, Processes, free_ports
from wherenext.settings import Settings
from wherenext.storage.log import Topic
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.store import Write
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.v1.recommender_pb2 import SOURCE_FALLBACK, SOURCE_MODEL, RecommendRequest
from wherenext.v1.state_pb2 import StoredWindow

LATER_FORMAT = StoredWindow(format_version=2).SerializeToString()


@pytest.mark.stack
async def test_a_short_chaos_run_leaves_every_window_exact(tmp_path, trained_models):
    some = [f for f in faults.FAULTS if f not in (faults.add_a_worker, faults.overload)]
    await run_chaos(tmp_path, trained_models, seed=0, events=20_000, faults=some)


async def test_a_store_emptied_while_it_runs_is_rebuilt_and_a_gap_is_reported(stack_settings):
    async def visits_of(user):
        return (await when_available(lambda: api.call("GetUser", user_id=user))).check_ins

    async def only_the_cafe_is_public():
        return ids(await api.recommend("stranger")) == ["cafe"]

    async with services(stack_settings, "gateway", "features", "scoring") as (api, processes, log):
        await api.publish(check_ins=[check_in("lost", "cafe")])
        [lost] = await log.read(Topic.EVENTS, {}, 9)
        await api.publish(
            places=[place("bar"), place("cafe")], check_ins=crowd_at("bar", 5) + crowd_at("cafe", 6)
        )
        await api.call("DeleteUser", user_id="visitor-0")
        await api.publish(check_ins=[check_in("visitor-0", "bar", 1)])  # a phone's offline queue
        with closing(KafkaAdminClient(bootstrap_servers=stack_settings.kafka_servers)) as admin:
            admin.delete_records(
                {TopicPartition(topic_name(stack_settings, Topic.EVENTS), lost.partition): 1}
            )
        processes.stop("scoring")
        with closing(Valkey.from_url(stack_settings.valkey_url.get_secret_value())) as valkey:
            assert valkey.delete(*valkey.keys(f"{stack_settings.prefix}:*")) > 6
        start(processes, api.settings, "scoring")

        assert len(await visits_of("visitor-1")) == 2
        assert not await visits_of("visitor-0") and not await visits_of("lost")
        await eventually(lambda: when_available(only_the_cafe_is_public))
    lines = map(json.loads, (stack_settings.home / "logs/features.log").read_text().splitlines())
    [error] = (line["message"] for line in lines if line["level"] == "error")
    assert f"events partition {lost.partition}, offsets 0 to 0" in error


async def test_a_worker_that_cannot_apply_a_batch_stops_without_committing_it(stack_settings):
    async with aclosing(ValkeyStore(stack_settings)) as valkey:
        await valkey.compare_and_set(
            [Write(CHECK_INS_PREFIX + user_hash("ada"), None, LATER_FORMAT)]
        )
    async with services(stack_settings, "gateway", "features") as (api, processes, log):
        await api.call("Publish", check_ins=[check_in("ada", "cafe")])
        with pytest.raises(WherenextError, match="upgrade wherenext"):
            await processes.finish("features")
        assert await log.backlog() == 1


async def test_an_unreadable_window_costs_only_its_user_the_model(served):
    keys = [CHECK_INS_PREFIX + user_hash(user) for user in ("user-1", "user-2")]
    async with aclosing(SqliteStore(served.settings.store_file)) as state:
        await state.compare_and_set(
            list(map(Write, keys, await state.read(keys), (LATER_FORMAT, b"\xff")))
        )
    requests = [RecommendRequest(user_id=f"user-{n}") for n in (1, 2, 3)]
    batch = await served.call("BatchRecommend", requests=requests)
    assert [each.source for each in batch.responses] == [SOURCE_FALLBACK] * 2 + [SOURCE_MODEL]


async def test_embedded_mode_keeps_what_it_acknowledged_through_a_full_disk_and_a_kill(tmp_path):
    http, grpc = free_ports(2)
    settings, acknowledged = Settings(home=tmp_path, http_port=http, grpc_port=grpc), []
    (tmp_path / "archive").mkdir()  # so that `demo` generates no city
    users = (f"user-{n}" for n in itertools.count())

    async def publish_until_refused():
        with pytest.raises(Unavailable) as refusal:
            for user in users:
                await api.call(
                    "Publish", check_ins=[check_in(user, "p" * 100, n) for n in range(50)]
                )
                acknowledged.append(user)
        return str(refusal.value)

    async def start_serving():
        processes.start("demo", [*WHERENEXT, "demo"], settings.environment())
        await processes.wait_for_port("demo", http)
        await eventually(lambda: is_ready(api))

    with Processes(tmp_path / "logs") as processes:
        async with connected(settings) as api:
            await start_serving()
            # Writes past this size fail, as they do on a full disk.
            resource.prlimit(processes.pid("demo"), resource.RLIMIT_FSIZE, (500_000, -1))
            assert "is the disk full" in await publish_until_refused()
            assert (await api.recommend("user-0")).source == SOURCE_FALLBACK
            resource.prlimit(processes.pid("demo"), resource.RLIMIT_FSIZE, (-1, -1))
            before, writers = (
                len(acknowledged),
                asyncio.gather(*(publish_until_refused() for _ in range(4))),
            )
            await eventually(lambda: asyncio.sleep(0, len(acknowledged) > before + 50))
            processes.stop("demo", signal.SIGKILL)
            await writers
            await start_serving()
            for user in acknowledged:
                window = await when_available(lambda user=user: api.call("GetUser", user_id=user))
                assert len(window.check_ins) == 50


async def test_one_emptied_server_of_a_cluster_is_rebuilt(stack_settings, valkey_cluster):
    cluster = {"valkey_url": valkey_cluster.valkey_url, "valkey_cluster": True}
    visits = crowd_at("bar", 30)

    async def visitors():
        asks = (partial(api.call, "GetUser", user_id=visit.user_id) for visit in visits)
        return sum([len((await when_available(ask)).check_ins) for ask in asks])

    async with services(stack_settings.model_copy(update=cluster), "gateway", "features") as (
        api,
        _,
        _,
    ):
        await api.publish(check_ins=visits)
        with closing(Valkey.from_url(valkey_cluster.valkey_url.get_secret_value())) as server:
            assert 0 < len(server.keys(f"{stack_settings.prefix}:c:*")) < 30
            server.flushall()
        assert await visitors() == 30
