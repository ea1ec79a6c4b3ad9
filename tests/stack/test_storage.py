"""One contract for both stores, and one for both logs."""

import secrets
from contextlib import aclosing

import pytest
from valkey import Valkey

from wherenext.common import clock
from wherenext.domain.keys import CHECKPOINT_KEY, PLACE_PREFIX
from wherenext.domain.kinds import Topic
from wherenext.errors import Unavailable
from wherenext.process.supervisor import free_ports
from wherenext.settings import Settings
from wherenext.storage.log import ProducedRecord
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.store import Write
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.storage.store.valkey import ValkeyStore

A, B, C, QUIET = (PLACE_PREFIX + name for name in (b"a", b"b", b"c", b"quiet"))
BACKENDS = ["embedded", pytest.param("stack", marks=pytest.mark.stack)]


@pytest.fixture(params=BACKENDS)
def server_settings(request):
    return request.getfixturevalue("stack_settings") if request.param == "stack" else None


@pytest.fixture(params=[*BACKENDS, pytest.param("cluster", marks=pytest.mark.stack)])
def store_settings(request):
    fixture = {"stack": "stack_settings", "cluster": "valkey_cluster"}.get(request.param)
    settings = fixture and request.getfixturevalue(fixture)
    return settings and settings.model_copy(update={"prefix": secrets.token_hex(4)})


@pytest.fixture
async def store(store_settings, tmp_path):
    opened = ValkeyStore(store_settings) if store_settings else SqliteStore(tmp_path / "store")
    yield opened
    await opened.aclose()


@pytest.fixture
async def log(server_settings, tmp_path):
    opened = KafkaLog(server_settings) if server_settings else SqliteLog(tmp_path / "log")
    yield opened
    await opened.aclose()


async def test_a_store_reads_back_many_binary_values_in_order(store):
    keys = [b"\x00\xff%d" % number for number in range(2000)]
    assert await store.compare_and_set([Write(key, None, key * 2) for key in keys]) == [True] * 2000
    assert await store.read([b"absent", *keys[::-1]]) == [None, *(key * 2 for key in keys[::-1])]
    assert await store.read([]) == []


async def test_a_stale_writer_cannot_overwrite_newer_state(store):
    await store.compare_and_set([Write(A, None, b"1"), Write(B, None, b"1")])
    await store.compare_and_set([Write(A, b"1", b"2")])
    stale = [Write(A, b"1", b"x", True), Write(B, b"1", b"x"), Write(C, b"1", b"x")]
    assert await store.compare_and_set(stale) == [False, True, False]
    assert await store.compare_and_set([Write(A, None, b"x")]) == [False]
    assert await store.read([A, B, C]) == [b"2", b"x", None]
    assert await store.changes(0, 10) == []


async def test_changes_list_each_announced_key_once_with_its_latest_value(store):
    await store.compare_and_set(
        [Write(key, None, b"1", publish_change=key != QUIET) for key in (A, QUIET, B)]
    )
    [first] = await store.changes(0, 1)
    await store.compare_and_set([Write(A, b"1", b"2", publish_change=True)])
    rest = await store.changes(first.position, 10)
    assert [change[1:] for change in (first, *rest)] == [(A, b"1"), (B, b"1"), (A, b"2")]
    assert await store.changes(rest[-1].position, 10) == []


async def test_a_write_of_none_deletes_and_is_announced_as_none(store):
    await store.compare_and_set([Write(key, None, b"1", True) for key in (A, B)])
    writes = [Write(A, b"1", None, True), Write(B, b"stale", None, True), Write(C, None, b"")]
    assert await store.compare_and_set(writes) == [True, False, True]
    assert await store.read([A, B, C]) == [None, b"1", b""]
    assert [change[1:] for change in await store.changes(0, 10)] == [(B, b"1"), (A, None)]
    assert await store.compare_and_set([Write(A, None, b"2"), Write(QUIET, None, None)]) == [1, 1]


@pytest.mark.parametrize("prefix", [b"c:", PLACE_PREFIX, b"[a-z]*?\\\xff"])
async def test_a_scan_finds_every_key_with_a_prefix_and_no_other(store, prefix):
    wanted = {prefix + b"\xff%d" % number: b"%d" % number for number in range(1200)} | {prefix: b""}
    others = {prefix[:-1]: b"x", b"a" + prefix: b"x", b"c;": b"x"}
    await store.compare_and_set([Write(k, None, v, False) for k, v in (wanted | others).items()])
    assert {key: value async for page in store.scan(prefix) for key, value in page} == wanted
    assert [page async for page in store.scan(b"nothing")] == []


@pytest.mark.stack
async def test_a_key_of_another_type_is_absent_and_can_be_replaced(stack_settings):
    with Valkey.from_url(stack_settings.valkey_url.get_secret_value()) as client:
        for key in (A, B, CHECKPOINT_KEY):
            client.rpush(f"{stack_settings.prefix}:".encode() + key, "a list")
    async with aclosing(ValkeyStore(stack_settings)) as store:
        assert await store.read([A]) == [None]
        assert [each.value for each in await store.checkpoints()] == [None]
        writes = [Write(A, None, b"1", True), Write(B, b"1", b"2"), Write(C, None, b"3")]
        assert await store.compare_and_set(writes) == [True, False, True]
        found = {key: value async for page in store.scan(PLACE_PREFIX) for key, value in page}
        assert found == {A: b"1", C: b"3"}


async def test_a_log_returns_what_was_appended_and_resumes_from_offsets(log):
    sent = [ProducedRecord(Topic.EVENTS, b"user%d" % (n % 7), b"%d" % n) for n in range(50)]
    await log.append([*sent, ProducedRecord(Topic.DEAD_LETTERS, None, b"elsewhere")])
    seen, offsets = [], {}
    while page := await log.read(Topic.EVENTS, offsets, 20):
        assert len(page) <= 20
        seen += page
        offsets |= {consumed.partition: consumed.offset for consumed in page}
    assert sorted(consumed.value for consumed in seen) == sorted(message.value for message in sent)
    assert all(abs(consumed.time - clock.now()) < 10 * clock.MINUTE for consumed in seen)
    assert await log.backlog() == 50


async def test_a_store_that_is_down_says_so():
    store = ValkeyStore(Settings(valkey_url=f"valkey://127.0.0.1:{free_ports(1)[0]}"))
    with pytest.raises(Unavailable, match="Valkey"):
        await store.read([b"a"])
    await store.aclose()
