"""KafkaLog on one broker: what only Kafka has."""

import asyncio
import re
import threading
from contextlib import aclosing, suppress

import pytest
from kafka.admin import ResourceType
from pydantic import SecretStr

from tests.support.api import eventually
from tests.support.builders import NOW, check_in
from tests.support.kafka_admin import (
    admin_of,
    commit_as_the_features_group,
    grant,
    transactional_producer,
    values_in,
)
from tests.support.services import is_drained, start
from tests.support.special_servers import KAFKA_PASSWORD
from wherenext.common import clock
from wherenext.domain.kinds import CHECK_INS, INPUT_TOPICS, Topic
from wherenext.domain.window import user_hash
from wherenext.errors import InvalidInput, Unavailable
from wherenext.process.supervisor import Processes, free_ports
from wherenext.storage.log import ProducedRecord, kafka_config
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.kafka_client import Client
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.log.topics import configs_found, create_topics, topic_problems
from wherenext.storage.records import pack
from wherenext.storage.store.valkey import ValkeyStore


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


def places(*values):
    return [ProducedRecord(Topic.PLACES, None, value) for value in values]


async def test_nothing_prefetched_is_read_from_a_topic_made_anew(log, stack_settings):
    await log.append(places(b"old-0", b"old-1", b"old-2"))
    assert [each.value for each in await log.read(Topic.PLACES, {}, 1)] == [b"old-0"]
    await delete_topic(stack_settings, Topic.PLACES)
    create_topics(stack_settings)
    await log.append(places(b"new-0", b"new-1"))
    assert [each.value for each in await log.read(Topic.PLACES, {0: 0}, 9)] == [b"new-1"]


async def test_the_log_shows_only_committed_transactions(log, stack_settings):
    async def ends_at(stop):
        return await eventually(lambda: has_span(range(stop)))

    async def has_span(span):
        return await log.spans(Topic.PLACES) == {0: span}

    with transactional_producer(stack_settings) as (producer, begin):
        begin(places(b"aborted", b"aborted"))  # offsets 0 and 1, and a marker at 2
        producer.abort_transaction()
        await ends_at(3)
        assert await log.read(Topic.PLACES, {}, 9) == []

        begin(places(b"committed"))
        await log.append(places(b"plain"))
        assert await has_span(range(3))
        assert await log.offsets_after(Topic.PLACES, clock.now() + clock.DAY) == {0: 3}
        assert await values_in(log, Topic.PLACES) == []

        producer.commit_transaction()
        begin(places(b"aborted"))
        producer.abort_transaction()
        await ends_at(8)
    assert await values_in(log, Topic.PLACES) == [b"committed", b"plain"]
    pages = [await log.read(Topic.PLACES, {0: after}, 1) for after in range(9)]
    assert [[each.offset for each in page] for page in pages] == [[3]] * 3 + [[4]] + [[]] * 5


async def test_a_worker_applies_only_committed_records_and_commits_past_the_rest(
    log, stack_settings
):
    def visit_of(user):
        return pack(CHECK_INS, b"one partition", [check_in(user, "cafe")], NOW)

    async def stored_once_at(offset):
        async def is_there():
            return offset in [each.committed for each in await log.progress()]

        await eventually(is_there)
        assert await is_drained(log)
        users = ["aborted", "committed", "open", "behind"]
        windows = await store.read([CHECK_INS.window_key(user_hash(user)) for user in users])
        return [user for user, window in zip(users, windows, strict=True) if window]

    async with aclosing(ValkeyStore(stack_settings)) as store:
        with (
            Processes(stack_settings.home / "logs") as processes,
            transactional_producer(stack_settings) as (producer, begin),
        ):
            start(processes, stack_settings, "features")
            begin(visit_of("aborted"))
            producer.abort_transaction()
            assert await stored_once_at(2) == []  # from a fetch that held no record

            begin(visit_of("committed"))
            producer.commit_transaction()
            begin(visit_of("open"))
            await log.append(visit_of("behind"))
            assert await stored_once_at(4) == ["committed"]
            producer.abort_transaction()
            assert await stored_once_at(7) == ["committed", "behind"]

            await log.append(places(b"not a record"))
            await eventually(lambda: is_drained(log))
            await log.expire({Topic.PLACES: {0: 0}}, clock.now() + clock.DAY)
            assert await log.spans(Topic.PLACES) == {0: range(1, 2)}  # the filler
            await eventually(lambda: is_drained(log))
    assert len(await values_in(log, Topic.DEAD_LETTERS)) == 1


def test_the_one_local_broker_syncs_before_it_acknowledges(stack_settings):
    with admin_of(stack_settings) as admin:
        events = topic_name(stack_settings, Topic.EVENTS)
        assert configs_found(admin, events, ["flush.messages"]) == {"flush.messages": "1"}


async def test_a_call_that_was_given_up_on_ends_before_the_next_begins():
    client, steps = Client(object), []
    has_begun, may_end = threading.Event(), threading.Event()

    def slow(_):
        has_begun.set()
        may_end.wait()
        steps.append("first")

    first = asyncio.create_task(client.call(slow))
    await asyncio.to_thread(has_begun.wait)
    first.cancel()
    second = asyncio.create_task(client.call(lambda _: steps.append("second")))
    await asyncio.sleep(0.05)
    may_end.set()
    await second
    assert steps == ["first", "second"]


async def test_a_wrong_connection_setting_is_named(secured, stack_settings, monkeypatch):
    async def complaint(change):
        async with aclosing(KafkaLog(secured.model_copy(update=change))) as log:
            with pytest.raises(Unavailable) as raised:
                await log.append(places(b""))
        return str(raised.value)

    monkeypatch.setattr(kafka_config, "WAIT_SECONDS", 2)
    threads = set(threading.enumerate())
    cases = [
        ({"kafka_password": SecretStr("mistyped")}, "refused the login"),
        ({"kafka_username": "mistyped", "kafka_mechanism": "SCRAM-SHA-512"}, "refused the login"),
        ({"kafka_ca_file": secured.home / "other.pem"}, "certificate is not trusted"),
        ({"kafka_servers": secured.kafka_servers.replace("127.0.0.1", "localhost")}, "mismatch"),
        ({"kafka_protocol": "PLAINTEXT"}, "expects TLS"),
        ({"kafka_protocol": "SSL"}, "expects a login"),
        ({"kafka_servers": stack_settings.kafka_servers}, "refused TLS"),
        ({"kafka_mechanism": "SCRAM-SHA-256"}, "WHERENEXT_KAFKA_MECHANISM"),
        ({"kafka_servers": f"127.0.0.1:{free_ports(1)[0]}"}, "takes connections): try again"),
    ]
    texts = await asyncio.gather(*(complaint(change) for change, _ in cases))
    for text, (_, expected) in zip(texts, cases, strict=True):
        assert expected in text and ("try again" in text) == ("try again" in expected)
        assert KAFKA_PASSWORD not in text and "mistyped" not in text
    # No failed client has left its network thread running.
    assert not [each for each in set(threading.enumerate()) - threads if each.daemon]


def test_a_tls_file_that_cannot_be_loaded_is_named(secured):
    with pytest.raises(InvalidInput, match="WHERENEXT_KAFKA_CA_FILE"):
        KafkaLog(secured.model_copy(update={"kafka_ca_file": secured.tls_key_file}))


async def test_each_missing_right_is_named_and_is_enough(secured):
    async def needs(right, call, kind=ResourceType.TOPIC):
        async def works():
            with suppress(Unavailable):  # until the broker has heard of the grant
                await call()
                return True

        with pytest.raises(
            Unavailable, match=f"grant this user {right} on the {kind.name.lower()}"
        ):
            await call()
        grant(admin, "app", kind, settings.prefix, re.sub(r"\B(?=[A-Z])", "_", right).upper())
        await eventually(works)

    settings = secured.model_copy(update={"prefix": "ungranted"})
    owner = settings.model_copy(
        update={"kafka_username": "admin", "kafka_mechanism": "SCRAM-SHA-512"}
    )
    create_topics(owner)
    with pytest.raises(Unavailable, match="grant this user"):
        topic_problems(settings)
    with admin_of(owner) as admin:
        async with aclosing(KafkaLog(settings)) as log:
            await needs("Write", lambda: log.append(places(b"")))
            await needs("Read", lambda: log.read(Topic.PLACES, {}, 1))
            await needs("DescribeConfigs", log.retention)
            await needs("Read", log.backlog, ResourceType.GROUP)
            assert await log.identity()
            commit_as_the_features_group(owner, Topic.PLACES, 1)
            await needs(
                "Delete", lambda: log.expire({Topic.PLACES: {0: 0}}, clock.now() + clock.DAY)
            )
            assert await values_in(log, Topic.PLACES) == []


async def test_offsets_of_a_replaced_log_count_for_nothing_and_are_rewound(log, stack_settings):
    record = ProducedRecord(Topic.PLACES, None, b"")
    await log.append([record] * 2)
    commit_as_the_features_group(stack_settings, Topic.PLACES, 5)
    assert await log.backlog() == 2
    await log.rewind_stale_offsets()
    await log.append([record] * 4)
    assert await log.backlog() == 6
