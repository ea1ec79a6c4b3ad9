"""A Valkey client that speaks to fixed runs of its servers, and ends when it loses one.

The library's client cannot be trusted after a failure: it forgets the address that it was given,
and stays with a server that is frozen or demoted. So the store opens a new session instead.
"""

import asyncio
import hashlib
import math
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any
from weakref import WeakSet

from valkey.asyncio import Valkey, ValkeyCluster
from valkey.asyncio.cluster import ClusterNode
from valkey.asyncio.connection import parse_url
from valkey.crc import key_slot
from valkey.exceptions import NoScriptError, ValkeyError

from wherenext.domain.keys import CHECKPOINT_KEY
from wherenext.errors import Unavailable
from wherenext.settings import Settings
from wherenext.storage.store import Checkpoint
from wherenext.storage.store.valkey_errors import Server, Unusable

_CONNECT_SECONDS = 2
_SLOTS, _SLOTS_PER_CHECKPOINT = 16384, 256

# Gives the fields of INFO that ARGV names, and then the key's value if there is a key.
# One script, so that the value and the run's id come from the same server.
_DESCRIBE = """
local info, reply = '', {}
for _, section in ipairs({'server', 'cluster', 'replication', 'memory'}) do
  info = info .. redis.call('INFO', section)
end
for i, field in ipairs(ARGV) do
  reply[i] = info:match('\\n' .. field .. ':(%S+)') or ''
end
reply[#reply + 1] = KEYS[1] and redis.call('MGET', KEYS[1])[1]
return reply
"""
_FIELDS = [field.encode() for field in Server._fields]

ScriptCall = tuple[list[bytes], list[bytes]]  # a script's KEYS and ARGV
Address = tuple[str, int]


class Session:
    def __init__(self, settings: Settings, known_nodes: Sequence[Address]) -> None:
        """A cluster is found through `known_nodes` if the URL's own node does not answer."""
        self.is_closed = False
        self.last_checkpoints: list[Checkpoint] = []
        self.checked_at = -math.inf  # when those were read, on the monotonic clock
        self._is_cluster = settings.valkey_cluster
        self._prefix = f"{settings.prefix}:".encode()
        self._runs: dict[str, str] = {}  # each server's run id, by its address
        self._is_settled = False  # once true, no other server or run may join
        self._connections: WeakSet[Any] = WeakSet()
        try:
            self.client = self._new_client(settings, known_nodes)
        except (ValueError, TypeError):
            raise Unusable(
                "WHERENEXT_VALKEY_URL must be like valkey://:PASSWORD@HOST:PORT, "
                "with the password percent-encoded"
            ) from None

    async def open(self) -> None:
        if self._is_cluster:
            await self.client.initialize()
            for node in self.client.get_primaries():  # also one that has no checkpoint yet
                await node.execute_command("INFO", "server")
        await self.checkpoints(one_per_server=True)
        self._is_settled = True

    async def aclose(self) -> None:
        """Calls that are under way fail."""
        self.is_closed = True
        for connection in list(self._connections):
            await connection.disconnect(nowait=True)  # a frozen server would never confirm it
        with suppress(ValkeyError):
            await self.client.aclose()

    def nodes(self) -> list[Address]:
        return [(n.host, n.port) for n in self.client.get_nodes()] if self._is_cluster else []

    def run_id(self, key: bytes) -> str:
        """Of the server that holds the key."""
        if self._is_cluster:
            return self._runs.get(self.client.get_node_from_key(key).name, "")
        return next(iter(self._runs.values()))

    async def checkpoints(self, one_per_server: bool) -> list[Checkpoint]:
        """Also checks the servers again: a role or a policy can change under a connection."""
        keys = _spread_checkpoints() if self._is_cluster else [CHECKPOINT_KEY]
        if self._is_cluster and one_per_server:
            keys = list({self.client.get_node_from_key(key).name: key for key in keys}.values())
        replies = await self.run(_DESCRIBE, [([self._prefix + key], _FIELDS) for key in keys])
        self.last_checkpoints = [
            Checkpoint(key, reply[-1], self._usable_run_id(reply))
            for key, reply in zip(keys, replies, strict=True)
        ]
        self.checked_at = time.monotonic()
        return self.last_checkpoints

    async def scan(self, pattern: bytes, cursors: dict[str, int], limit: int) -> list[bytes]:
        """One step. `cursors` starts empty, and holds only zeros after the last."""
        if not self._is_cluster:
            cursors[""], keys = await self.client.scan(cursors.get("", 0), pattern, limit)
            return list(keys)
        if not cursors:
            moved, keys = await self.client.scan(0, pattern, limit, target_nodes="primaries")
        else:
            name = next(name for name, cursor in cursors.items() if cursor)
            node = self.client.get_node(node_name=name)
            moved, keys = await self.client.scan(cursors[name], pattern, limit, target_nodes=node)
        cursors |= moved
        return list(keys)

    async def run(self, script: str, calls: list[ScriptCall]) -> list[Any]:
        """In one round trip. The script must be safe to repeat."""

        async def send(command: str, source: str) -> list[Any]:
            commands = [(command, source, len(keys), *keys, *rest) for keys, rest in calls]
            if len(commands) == 1:
                return [await self.client.execute_command(*commands[0])]
            pipeline = self.client.pipeline(transaction=False)
            for each in commands:
                pipeline.execute_command(*each)
            # The pipeline's own error would quote the command, with its values.
            replies = list(await pipeline.execute(raise_on_error=False))
            for reply in replies:
                if isinstance(reply, Exception):
                    raise reply
            return replies

        with suppress(NoScriptError):
            return await send("EVALSHA", hashlib.sha1(script.encode()).hexdigest())
        return await send("EVAL", script)

    def _new_client(self, settings: Settings, known_nodes: Sequence[Address]) -> Any:
        url = settings.valkey_url.get_secret_value()
        options: dict[str, Any] = {"socket_connect_timeout": _CONNECT_SECONDS}
        options["socket_timeout"] = None  # the store has a faster one
        if settings.valkey_has_tls:  # by default the client takes a certificate for any name
            options |= {"ssl_check_hostname": True, "ssl_ca_certs": settings.valkey_ca_file}
        if not self._is_cluster:
            return Valkey.from_url(url, valkey_connect_func=self._greet, **options)
        # The URL's node first, since the others' addresses may be out of date. Those in any
        # order, so that the same dead ones do not use up every attempt.
        given = parse_url(url)
        first = given.get("host", ""), given.get("port", 6379)
        nodes = [first, *random.sample(known_nodes, len(known_nodes))]
        client = ValkeyCluster.from_url(
            url,
            startup_nodes=[ClusterNode(*address) for address in nodes],
            dynamic_startup_nodes=False,
            connection_error_retry_attempts=0,
            cluster_error_retry_attempts=1,
            **options,
        )
        # The cluster's constructor does not take this option, though its connections do.
        client.get_connection_kwargs()["valkey_connect_func"] = self._greet
        for node in client.nodes_manager.startup_nodes.values():
            node.connection_kwargs["valkey_connect_func"] = self._greet
        return client

    async def _greet(self, connection: Any) -> None:
        """Runs on each new connection, before it carries any call."""
        self._connections.add(connection)
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):  # a frozen server's kernel still accepts
                await connection.on_connect()
                await connection.send_command("EVAL", _DESCRIBE, 0, *_FIELDS)
                run_id = self._usable_run_id(await connection.read_response())
            address = f"{connection.host}:{connection.port}" if self._is_cluster else ""
            if not self._is_settled:
                self._runs.setdefault(address, run_id)
            if self.is_closed or self._runs.get(address) != run_id:
                raise Unavailable("Valkey has restarted or failed over: try again")
        except BaseException as error:
            await connection.disconnect(nowait=True)
            if isinstance(error, Unavailable):
                # Wrapped, because a cluster's read writes its keys into the error that it meets.
                raise RuntimeError("the server was refused") from error
            raise

    def _usable_run_id(self, described: list[bytes]) -> str:
        server = Server(*(field.decode() for field in described[: len(_FIELDS)]))
        server.require_usable(self._is_cluster)
        return server.run_id or "any"


@cache
def _spread_checkpoints() -> list[bytes]:
    """Keys all through a cluster's slots, so that each server holds some, however they move."""
    by_range: dict[int, bytes] = {}
    keys = (b"{%d}%s" % (tag, CHECKPOINT_KEY) for tag in count())
    while len(by_range) < _SLOTS // _SLOTS_PER_CHECKPOINT:
        by_range.setdefault(key_slot(key := next(keys)) // _SLOTS_PER_CHECKPOINT, key)
    return list(by_range.values())
