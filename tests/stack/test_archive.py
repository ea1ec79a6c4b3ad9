"""The archive beside a real Kafka, and what earlier releases left in Valkey."""

import json
import sqlite3
from contextlib import aclosing, closing

from confluent_kafka import Producer
from kafka import KafkaAdminClient, TopicPartition

from tests.embedded.test_released_formats import answers, unzipped
from tests.support.api import eventually
from tests.support.builders import check_in, ids, place
from tests.support.services import is_ready, services
from wherenext.domain.kinds import CHECK_INS, Topic
from wherenext.domain.places import place_key
from wherenext.domain.window import user_hash
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.repairs import lost_keys
from wherenext.storage.store import Write
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.trainer.archiver.job import archive_once
from wherenext.v1.records_pb2 import Record
from wherenext.v1.state_pb2 import StoredCheckpoint


async def test_transactions_markers_and_aborted_records_expire_without_a_gap(stack_settings):
    name = topic_name(stack_settings, Topic.EVENTS)
    producer = Producer(
        {"bootstrap.servers": stack_settings.kafka_servers, "transactional.id": name}
    )
    producer.init_transactions()
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        producer.produce(
            name, Record(check_ins=[check_in("ada", "p")]).SerializeToString(), partition=0
        )
        producer.flush()
        end()
    async with aclosing(KafkaLog(stack_settings)) as log:

        async def has_both_markers():
            return (await log.spans(Topic.EVENTS))[0].stop == 4

        await eventually(has_both_markers)
        rows = [(await archive_once(stack_settings, log))["archived_rows"] for _ in range(2)]
        with closing(KafkaAdminClient(bootstrap_servers=stack_settings.kafka_servers)) as admin:
            admin.delete_records({TopicPartition(name, 0): 4})
        assert (rows, (await archive_once(stack_settings, log))["gaps"]) == ([1, 0], [])


async def test_a_new_stack_restores_a_version_1_archive_and_goes_on_archiving(stack_settings):
    saved = json.loads((unzipped("home-v1.zip", stack_settings.home) / "answers.json").read_text())
    settings = stack_settings.model_copy(update={"archive_url": stack_settings.archive})
    async with services(settings, "gateway", "features", "scoring") as (api, _, log):
        await eventually(lambda: is_ready(api))
        assert windows_of(await answers(api)) == windows_of(saved)
        assert len(ids(await api.recommend("stranger"))) == 10
        await api.publish(places=[place("new")], check_ins=[check_in("ada", "new")])
        rows = [(await archive_once(settings, log))["archived_rows"] for _ in range(2)]
        assert rows == [2, 0]

        await archive_once(settings.model_copy(update={"log_retention_days": 1e-12}), log)
        assert not await log.read(Topic.PLACES, {}, 9), "the archive has them"


async def test_a_version_1_valkey_opens_whole(stack_settings):
    home = unzipped("home-v1.zip", stack_settings.home / "saved")
    saved = json.loads((home / "answers.json").read_text())
    with closing(sqlite3.connect(home / "store.sqlite")) as file:
        rows = file.execute("SELECT key, value, position FROM state LEFT JOIN changes USING (key)")
        writes = [Write(key, None, value, position is not None) for key, value, position in rows]
    async with aclosing(ValkeyStore(stack_settings)) as store:
        [(key, _, run_id)] = await store.checkpoints()
        checkpoint = StoredCheckpoint(format_version=1, run_id=run_id, sequence=9)
        await store.compare_and_set([*writes, Write(key, None, checkpoint.SerializeToString())])
    settings = stack_settings.model_copy(update={"models_url": str(home / "models")})
    async with services(settings, "gateway", "features", "scoring") as (api, _, _):
        await eventually(lambda: is_ready(api))
        assert windows_of(await answers(api)) == windows_of(saved)
        async with aclosing(ValkeyStore(settings)) as store:
            keys = [
                CHECK_INS.window_key(user_hash("user-2")),
                place_key(saved["user-2"]["places"][1]),
            ]
            await api.publish(check_ins=[check_in("ada", "p")])  # so the worker has started
            await store.compare_and_set(list(map(Write, keys, await store.read(keys), [None] * 2)))
            assert await lost_keys(store, keys) == keys
        known = ids(await api.recommend("user-1"))
        await api.publish(check_ins=[check_in("user-1", known[-1])])
        *earlier, last = (await api.call("GetUser", user_id="user-1")).check_ins
        assert (
            len(earlier) == len(saved["user-1"]["windows"]["checkIns"])
            and last.place_id == known[-1]
        )


def windows_of(answered):
    return {user: answer["windows"] for user, answer in answered.items()}
