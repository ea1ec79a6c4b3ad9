"""Servers that go away and come back."""

import json
from contextlib import aclosing, closing
from functools import partial

import pytest
from kafka import KafkaAdminClient, TopicPartition
from valkey import Valkey

from tests.chaos import faults
from tests.chaos.run import run_chaos
from tests.support.api import eventually
from tests.support.builders import ENOUGH, LATER_WINDOW, check_in, crowd_at, ids, place
from tests.support.services import services, start
from wherenext.common import clock
from wherenext.domain.kinds import CHECK_INS, Topic
from wherenext.domain.places import parse_place, place_key
from wherenext.domain.window import user_hash
from wherenext.errors import WherenextError
from wherenext.process.lifecycle import when_available
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.records import pack
from wherenext.storage.store import Write
from wherenext.storage.store.checkpoints import parse_checkpoint
from wherenext.storage.store.valkey import ValkeyStore


@pytest.mark.stack
async def test_a_short_chaos_run_leaves_every_window_exact(tmp_path, trained_models):
    left_out = faults.add_a_worker, faults.overload, faults.restore_a_backup
    some = [fault for fault in faults.FAULTS if fault not in left_out]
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
            places=[place("bar"), place("cafe")],
            check_ins=crowd_at("bar") + crowd_at("cafe", ENOUGH + 1),
        )
        await api.call("DeleteUser", user_id="visitor-0")
        late = [check_in("visitor-0", "bar", 1)]  # a phone's offline queue
        await log.append(pack(CHECK_INS, None, late, clock.now()))
        await api.settle()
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
            [Write(CHECK_INS.window_key(user_hash("ada")), None, LATER_WINDOW)]
        )
    async with services(stack_settings, "gateway", "features") as (api, processes, log):
        await api.call("Publish", check_ins=[check_in("ada", "cafe")])
        with pytest.raises(WherenextError, match="upgrade wherenext"):
            await processes.finish("features")
        assert await log.backlog() == 1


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


async def test_a_store_of_version_2_gains_the_times_of_visits_while_it_is_served_from(
    stack_settings,
):
    async def stored():
        [cafe], [checkpoint] = await store.read([place_key("cafe")]), await store.checkpoints()
        return cafe, checkpoint

    async def is_upgraded():
        return not parse_checkpoint((await stored())[1]).lacks_visit_times

    async with (
        services(stack_settings, "gateway", "features") as (api, processes, _),
        aclosing(ValkeyStore(stack_settings)) as store,
    ):
        await api.publish(check_ins=crowd_at("cafe"))
        processes.stop("features")
        cafe, checkpoint = await stored()
        old_cafe, old_checkpoint = parse_place(cafe), parse_checkpoint(checkpoint)
        old_cafe.crowd.times, old_cafe.format_version, old_checkpoint.format_version = b"", 2, 2
        writes = [
            Write(place_key("cafe"), cafe, old_cafe.SerializeToString()),
            Write(checkpoint.key, checkpoint.value, old_checkpoint.SerializeToString()),
        ]
        assert all(await store.compare_and_set(writes)) and not await is_upgraded()
        start(processes, api.settings, "features")

        async def is_served_and_upgraded():
            assert (await api.call("GetUser", user_id="visitor-0")).check_ins
            return await is_upgraded()

        await eventually(is_served_and_upgraded)
        assert (await stored())[0] == cafe
