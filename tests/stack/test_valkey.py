"""The Valkey store, through restarts, failovers, refusals and wrong settings."""

import asyncio
import logging
from contextlib import AsyncExitStack, aclosing, suppress
from types import SimpleNamespace

import pytest
import trustme
from prometheus_client import REGISTRY

from tests.support.api import eventually
from tests.support.valkey_servers import (
    Endpoint,
    ValkeyServer,
    form_cluster,
    introduce,
    mark_rebuilt,
)
from wherenext.common import clock
from wherenext.domain.keys import CHECKPOINT_KEY, PLACE_PREFIX
from wherenext.errors import Unavailable
from wherenext.process.supervisor import Processes, free_ports
from wherenext.settings import Settings
from wherenext.storage.store import Write
from wherenext.storage.store.checkpoints import is_consistent
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.storage.store.valkey_errors import CLUSTER_COMMANDS, COMMANDS, Server

pytestmark = pytest.mark.stack
A, B = PLACE_PREFIX + b"a", PLACE_PREFIX + b"b"
KEYS = [b"user-%d" % number for number in range(20)]  # enough to fall on every shard


@pytest.fixture
def new_server(tmp_path):
    with Processes(tmp_path / "logs") as processes:
        yield lambda **options: ValkeyServer(processes, tmp_path, **options)


@pytest.fixture
def server(new_server):
    return new_server()


@pytest.fixture
async def connect(new_server):
    async with AsyncExitStack() as stack:

        def opened(settings):
            stack.push_async_callback((store := ValkeyStore(settings)).aclose)
            return store

        yield opened


@pytest.fixture
async def shard(new_server, connect):
    """A cluster of one primary and its replica."""
    primary, replica = new_server(is_cluster=True), new_server(is_cluster=True)
    await form_cluster([primary])
    await replica.follow(primary)
    # A primary tells clients of a replica only once that has copied a write.
    await comes_to_hold(connect(primary.settings()), b"first", writing=True)
    await eventually(lambda: asyncio.sleep(0, len(primary.do("CLUSTER SLOTS")[0]) == 4))
    return primary, replica


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("wherenext.storage.store.valkey_link._REPLY_SECONDS", 1.5)
    monkeypatch.setattr("wherenext.storage.store.valkey_session._CONNECT_SECONDS", 0.5)


async def comes_to_hold(store, value, writing=False, deadline=None):
    async def holds():
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(deadline):
                found = await store.read(KEYS)
                if writing:
                    pairs = zip(KEYS, found, strict=True)
                    await store.compare_and_set([Write(key, old, value) for key, old in pairs])
                return await store.read(KEYS) == [value] * len(KEYS)

    return await eventually(holds)


async def refusal(call):
    """Waits until the call is refused, and gives the reason."""

    async def reason():
        try:
            await call()
        except Unavailable as error:
            return str(error)

    return await eventually(reason)


def user_with(server, *rights):
    granted = (f"+{name}" for name in COMMANDS + CLUSTER_COMMANDS)
    server.do("ACL SETUSER", "app", "reset", "on", ">s3cret", "~wherenext:*", *granted, *rights)
    return server.settings("app:s3cret@")


async def test_a_cluster_of_one_node_restarts(new_server, connect):
    await form_cluster([node := new_server(is_cluster=True)])
    store = connect(user_with(node))  # which also shows that the listed rights are enough
    assert await comes_to_hold(store, b"before", writing=True)
    node.kill()
    assert "Valkey" in await refusal(lambda: is_consistent(store))
    node.start()
    user_with(node)
    assert await comes_to_hold(store, b"after", writing=True)
    assert sum([len(page) async for page in store.scan(b"user-")]) == len(KEYS)


async def test_a_clusters_shards_come_back_at_new_addresses(new_server, connect):
    await form_cluster(nodes := [new_server(is_cluster=True) for _ in range(2)])
    async with Endpoint(nodes[0]).open() as endpoint:
        store = connect(endpoint.settings.model_copy(update={"valkey_cluster": True}))
        assert await comes_to_hold(store, b"before", writing=True)
        for node in nodes:
            node.kill()
            node.port = free_ports(1)[0]
        for node in nodes:
            node.start()
        await introduce(nodes)
        assert await comes_to_hold(store, b"after", writing=True)


async def test_a_cluster_fails_over_by_hand_and_no_error_quotes_a_key(shard, connect, monkeypatch):
    monkeypatch.setattr("wherenext.storage.store.valkey_link._CHECK_SECONDS", 3600)
    primary, replica = shard
    assert await comes_to_hold(store := connect(primary.settings()), b"before", writing=True)
    replica.do("CLUSTER FAILOVER", "TAKEOVER")
    await primary.reports("INFO", "role", "slave")
    assert "user-" not in await refusal(lambda: store.read(KEYS))
    assert await comes_to_hold(store, b"after", writing=True)


async def test_the_node_in_the_url_freezes_and_its_replica_takes_over(shard, connect, impatient):
    primary, replica = shard
    writer, reader = connect(primary.settings()), connect(primary.settings())
    assert await comes_to_hold(writer, b"before", True) and await comes_to_hold(reader, b"before")
    with primary.frozen():
        replica.do("CLUSTER FAILOVER", "TAKEOVER")
        # The reader gives up sooner than the store does, as the gateway's look-ups do.
        assert all(
            await asyncio.gather(
                comes_to_hold(writer, b"after", writing=True),
                comes_to_hold(reader, b"after", deadline=0.3),
            )
        )


async def test_an_endpoint_moves_from_a_frozen_primary(new_server, server, connect, impatient):
    await (replica := new_server()).follow(server)
    async with Endpoint(server).open() as endpoint:
        store = connect(endpoint.settings)
        assert await comes_to_hold(store, b"before", writing=True)
        with server.frozen():
            replica.do("REPLICAOF", "NO", "ONE")
            endpoint.target = replica
            assert await comes_to_hold(store, b"after", writing=True)


async def test_writers_and_readers_leave_a_demoted_server(new_server, server, connect):
    await (replica := new_server()).follow(server)
    async with Endpoint(server).open() as endpoint:
        writer, reader = connect(endpoint.settings), connect(endpoint.settings)
        assert await comes_to_hold(writer, b"before", True)
        assert await comes_to_hold(reader, b"before")
        server.do("FAILOVER")
        await replica.reports("INFO", "role", "master")
        await server.reports("INFO", "master_failover_state", "no-failover")
        server.do("REPLICAOF", "127.0.0.1", free_ports(1)[0])  # cut off, so it stays as it is
        endpoint.target = replica
        assert await comes_to_hold(writer, b"after", writing=True)
        assert await comes_to_hold(reader, b"after")
    with pytest.raises(Unavailable, match="is a replica"):
        await connect(server.settings()).read(KEYS)


async def test_a_server_that_went_back_in_time_is_not_read_until_it_is_rebuilt(server, connect):
    worker, scoring, gateway = (connect(server.settings()) for _ in range(3))
    await mark_rebuilt(worker)
    await worker.compare_and_set([Write(A, None, b"shown", True)])
    server.do("SAVE")
    await worker.compare_and_set([Write(A, b"shown", b"hidden", True)])
    assert await is_consistent(scoring) and await is_consistent(gateway)
    server.kill()
    server.start()

    for store in (scoring, gateway, worker):
        for _ in range(3):
            with pytest.raises(Unavailable):
                await store.read([A])
    assert not await is_consistent(scoring)
    with pytest.raises(Unavailable, match="rebuilt"):
        await scoring.changes(0, 10)

    await worker.checkpoints()  # as recovery does before it replays
    assert await worker.read([A]) == [b"shown"]
    await worker.compare_and_set([Write(A, b"shown", b"hidden", True)])
    await mark_rebuilt(worker)

    async def read_without_asking():
        with suppress(Unavailable):
            return await gateway.read([A])

    assert await eventually(read_without_asking) == [b"hidden"]


@pytest.mark.parametrize("loss", ["emptied", "restarted"])
async def test_no_change_is_missed_after_a_loss_whatever_the_writers_clocks(
    server, connect, monkeypatch, loss
):
    async def announce(key, hours_ahead):
        fast = SimpleNamespace(now=lambda: clock.now() + hours_ahead * clock.HOUR)
        monkeypatch.setattr("wherenext.storage.store.valkey.clock", fast)
        await connect(server.settings()).compare_and_set([Write(key, None, b"1", True)])

    async def next_changes():
        with suppress(Unavailable):
            return await reader.changes(last.position, 10)

    reader = connect(server.settings())
    await announce(PLACE_PREFIX, 0)
    server.do("SAVE")
    await announce(A, 1)
    [_, last] = await reader.changes(0, 10)
    if loss == "emptied":
        server.do("FLUSHALL")
    else:
        server.kill()
        server.start()
    await announce(B, 0)
    changes = await eventually(next_changes)
    assert changes[-1].key == B and changes[0].position > last.position
    assert await reader.changes(changes[-1].position, 10) == []


@pytest.mark.parametrize("damage", [b"", b"\xff"])
async def test_a_damaged_checkpoint_counts_as_missing(server, connect, damage):
    await (store := connect(server.settings())).compare_and_set(
        [Write(CHECKPOINT_KEY, None, damage)]
    )
    assert not await is_consistent(store)
    await mark_rebuilt(store)
    assert await is_consistent(store)


async def test_a_refused_command_is_named_and_leaves_no_write_half_made(server, connect):
    writes = [Write(B, None, b"private"), Write(A, None, b"private", True)]
    for command in set(COMMANDS) - {"scan"}:
        async with aclosing(ValkeyStore(user_with(server, f"-{command}"))) as store:
            with pytest.raises(Unavailable, match=f"does not allow {command.upper()}:") as refused:
                await store.compare_and_set(writes)
        assert server.do("DBSIZE") == 0
        assert not any(word in str(refused.value) for word in ("private", "s3cret", "try again"))
    with pytest.raises(Unavailable, match="needs the keys that start"):
        await connect(user_with(server, "resetkeys", "~other:*")).read([A])

    store = connect(user_with(server))  # who may not run TIME or CONFIG
    assert await store.compare_and_set(writes) == [True, True]
    assert [change.key for change in await store.changes(0, 10)] == [A]


async def test_a_full_server_says_so_takes_no_part_of_a_write_and_is_still_read(
    server, connect, caplog
):
    def refusals():
        return REGISTRY.get_sample_value("wherenext_store_full_refusals_total")

    store, before = connect(server.settings()), refusals()
    await mark_rebuilt(store)
    await store.compare_and_set([Write(A, None, b"1", True)])
    server.do("CONFIG SET", "maxmemory", 1)
    writes = [Write(A, b"1", None), Write(B, None, b"1", True)]
    for _ in range(2):
        with pytest.raises(Unavailable, match="is full"):
            await store.compare_and_set(writes)
    assert refusals() == before + 2
    assert [(r.levelno, "not applied" in r.message) for r in caplog.records] == [(logging.ERROR, 1)]
    for reader in (store, connect(server.settings())):
        assert await is_consistent(reader) and await reader.read([A, B]) == [b"1", None]
        assert [change.key for change in await reader.changes(0, 10)] == [A]
    server.do("CONFIG SET", "maxmemory", 0)
    assert await store.compare_and_set(writes) == [True, True]


async def test_a_server_that_may_evict_is_not_used_until_it_may_not(server, connect):
    settings = user_with(server)
    for policy, limit in (("allkeys-lru", 0), ("volatile-lru", "1gb"), ("noeviction", "1gb")):
        server.do("CONFIG SET", "maxmemory-policy", policy, "maxmemory", limit)
        assert await (running := connect(settings)).read([A]) == [None]
    for policy in ("allkeys-lru", "allkeys-lfu", "allkeys-random"):
        server.do("CONFIG SET", "maxmemory-policy", policy)
        with pytest.raises(Unavailable, match=f"evict.*{policy}.*noeviction"):
            await connect(settings).compare_and_set([Write(A, None, b"1")])
    assert "may evict" in await refusal(lambda: running.read([A]))
    server.do("CONFIG SET", "maxmemory-policy", "noeviction")
    assert await comes_to_hold(running, b"1", writing=True)


async def test_a_wrong_setting_is_named(new_server, valkey_cluster, connect, tmp_path, caplog):
    authority, [tls_port, closed_port] = trustme.CA(), free_ports(2)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "server.pem"
    )
    files = {"tls_cert_file": pem, "tls_key_file": pem, "tls_ca_cert_file": ca}
    server = new_server(requirepass="s3cret", tls_port=tls_port, **files)
    plain, secure = f"127.0.0.1:{server.port}", f"valkeys://:s3cret@127.0.0.1:{tls_port}"
    node = valkey_cluster.valkey_url.get_secret_value()
    in_cluster, trusting = {"valkey_cluster": True}, {"valkey_ca_file": ca}
    for url, more, reason in (
        (f"valkey://{plain}", {}, "refused the user name or password"),
        (f"valkey://:s3cret-not@{plain}", {}, "refused the user name or password"),
        (f"valkey://:s3cret-not@{plain}", in_cluster, "refused the user name or password"),
        (f"valkey://:s3cret@{plain}", in_cluster, "set WHERENEXT_VALKEY_CLUSTER=false"),
        (node, {}, "set WHERENEXT_VALKEY_CLUSTER=true"),
        (f"{node}/1", in_cluster, "take the number out"),
        (f"valkey://:s3cret@{plain}/99", {}, "no database"),
        (f"valkey://:s3cret/@{plain}", {}, "percent-encoded"),
        (plain, {}, "must be like"),
        (secure, {}, "certificate was refused .self-signed"),
        (secure, in_cluster, "certificate was refused"),
        (secure, trusting, "client certificate"),
        (secure.replace("127.0.0.1", "localhost"), trusting, "refused .Hostname mismatch"),
        (secure.replace("valkeys", "valkey"), {}, "valkeys:// if it uses TLS"),
        (f"valkey://127.0.0.1:{closed_port}", {}, "see that it is running"),
    ):
        caplog.clear()
        with pytest.raises(Unavailable, match=reason) as refused:
            await connect(Settings(valkey_url=url, **more)).read([A])
        assert caplog.messages == [str(refused.value)] and "s3cret" not in caplog.text
    url = f"{secure}?ssl_certfile={pem}&ssl_keyfile={pem}"
    assert await connect(Settings(valkey_url=url, **trusting)).read([A]) == [None]


def test_a_server_from_before_scripts_had_flags_is_too_old():
    with pytest.raises(Unavailable, match=r"too old \(6.2.14\)"):
        Server("run", "6.2.14", "0", "master", "0", "noeviction").require_usable(as_cluster=False)
