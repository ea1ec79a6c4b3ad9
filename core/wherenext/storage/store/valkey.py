"""The store of the full stack: one Valkey server, or a cluster."""

import asyncio
import hashlib
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Sequence
from functools import cache
from itertools import count
from typing import Any

from valkey.asyncio import Valkey, ValkeyCluster
from valkey.crc import key_slot
from valkey.exceptions import NoScriptError, ValkeyClusterException, ValkeyError

from wherenext.domain.keys import CHECKPOINT_KEY
from wherenext.errors import Unavailable
from wherenext.settings import Settings
from wherenext.storage.store import Change, Checkpoint, Write

_WRITES_PER_CALL = 500  # a script blocks every reader while it runs
_KEYS_PER_SCAN = 1000
_REPLY_SECONDS = 5
_SLOTS, _SLOTS_PER_CHECKPOINT = 16384, 256

# KEYS: each write's key, then the list of changes if any write needs it.
# ARGV, for each write: the SHA-1 of the expected value, the new value, SET or DEL, and
# `publish_change`. MGET, unlike GET, takes a key of another type as absent.
# Positions are at least the time, so they keep rising even if the server comes back empty.
_COMPARE_AND_SET = """
local made, changes, position = {}, KEYS[#KEYS], nil
for i = 1, #ARGV / 4 do
  local key, current = KEYS[i], redis.call('MGET', KEYS[i])[1]
  made[i] = (current and redis.sha1hex(current) or '') == ARGV[4 * i - 3] and 1 or 0
  if made[i] == 1 then
    if ARGV[4 * i - 1] == 'DEL' then
      redis.call('DEL', key)
    else
      redis.call('SET', key, ARGV[4 * i - 2])
    end
    if ARGV[4 * i] == '1' then
      if not position then
        local time, last = redis.call('TIME'), redis.call('ZRANGE', changes, -1, -1, 'WITHSCORES')
        position = math.max(time[1] * 1e6 + time[2], tonumber(last[2] or 0))
      end
      position = position + 1
      redis.call('ZADD', changes, string.format('%.0f', position), key)
    end
  end
end
return made
"""
# One script, so that the value and the run's id come from the same server.
_CHECKPOINT = """
local run_id = redis.call('INFO', 'server'):match('run_id:(%w+)')
return {redis.call('MGET', KEYS[1])[1], run_id or 'any'}
"""

_ScriptCall = tuple[list[bytes], list[bytes]]  # a script's KEYS and ARGV


class ValkeyStore:
    def __init__(self, settings: Settings) -> None:
        options: dict[str, Any] = {"socket_timeout": None, "socket_connect_timeout": 2}
        if settings.valkey_has_tls:  # by default the client takes a certificate for any name
            options |= {"ssl_check_hostname": True, "ssl_ca_certs": settings.valkey_ca_file}
        self._is_cluster = settings.valkey_cluster
        kind: Any = ValkeyCluster if self._is_cluster else Valkey
        self._client = kind.from_url(settings.valkey_url.get_secret_value(), **options)
        self._prefix = f"{settings.prefix}:".encode()
        self._changes = self._prefix + b"{catalogue}changes"

    async def read(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if not keys:
            return []
        read = self._client.mget_nonatomic if self._is_cluster else self._client.mget
        return list(await _reply(read([self._prefix + key for key in keys])))

    async def scan(self, prefix: bytes) -> AsyncIterator[list[tuple[bytes, bytes]]]:
        pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", self._prefix + prefix) + b"*"
        found = self._client.scan_iter(match=pattern, count=_KEYS_PER_SCAN)
        while True:
            keys: list[bytes] = []
            while len(keys) < _KEYS_PER_SCAN and (key := await _reply(anext(found, None))):
                keys.append(key.removeprefix(self._prefix))
            if not keys:
                return
            values = await self.read(keys)
            yield [(k, value) for k, value in zip(keys, values, strict=True) if value is not None]

    async def compare_and_set(self, writes: Sequence[Write]) -> list[bool]:
        by_slot: dict[int, list[int]] = defaultdict(list)  # a cluster runs a script on one slot
        for index, write in enumerate(writes):
            by_slot[key_slot(self._prefix + write.key) if self._is_cluster else 0].append(index)
        groups = [
            indices[start : start + _WRITES_PER_CALL]
            for indices in by_slot.values()
            for start in range(0, len(indices), _WRITES_PER_CALL)
        ]
        calls = [self._script_call([writes[index] for index in group]) for group in groups]
        made = [False] * len(writes)
        for group, outcomes in zip(
            groups, await _reply(self._run(_COMPARE_AND_SET, calls)), strict=True
        ):
            for index, outcome in zip(group, outcomes, strict=True):
                made[index] = bool(outcome)
        return made

    async def changes(self, after: int, limit: int) -> list[Change]:
        listed = await _reply(
            self._client.zrangebyscore(self._changes, f"({after}", "+inf", 0, limit, True)
        )
        keys = [key.removeprefix(self._prefix) for key, _ in listed]
        values = await self.read(keys)
        return [
            Change(int(position), key, value)
            for (_, position), key, value in zip(listed, keys, values, strict=True)
        ]

    async def checkpoints(self, one_per_server: bool = False) -> list[Checkpoint]:
        return list(await _reply(self._checkpoints(one_per_server)))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _checkpoints(self, one_per_server: bool) -> list[Checkpoint]:
        keys = _spread_checkpoints() if self._is_cluster else [CHECKPOINT_KEY]
        if self._is_cluster and one_per_server:
            await self._client.initialize()
            keys = list({self._client.get_node_from_key(key).name: key for key in keys}.values())
        replies = await self._run(_CHECKPOINT, [([self._prefix + key], []) for key in keys])
        return [
            Checkpoint(key, value, run_id.decode())
            for key, (value, run_id) in zip(keys, replies, strict=True)
        ]

    def _script_call(self, writes: list[Write]) -> _ScriptCall:
        keys, arguments = [self._prefix + write.key for write in writes], []
        for _, expected, value, publish_change in writes:
            digest = b"" if expected is None else hashlib.sha1(expected).hexdigest().encode()
            command = b"DEL" if value is None else b"SET"
            arguments += [digest, value or b"", command, b"1" if publish_change else b"0"]
        return [*keys, self._changes] if any(w.publish_change for w in writes) else keys, arguments

    async def _run(self, script: str, calls: list[_ScriptCall]) -> list[Any]:
        """In one round trip. Both scripts are safe to repeat."""

        async def send(command: str, source: str) -> list[Any]:
            commands = [(command, source, len(keys), *keys, *rest) for keys, rest in calls]
            if len(commands) == 1:
                return [await self._client.execute_command(*commands[0])]
            pipeline = self._client.pipeline(transaction=False)
            for each in commands:
                pipeline.execute_command(*each)
            return list(await pipeline.execute())

        try:
            return await send("EVALSHA", hashlib.sha1(script.encode()).hexdigest())
        except NoScriptError:
            return await send("EVAL", script)


@cache
def _spread_checkpoints() -> list[bytes]:
    """Keys all through a cluster's slots, so that each server holds some, however they move."""
    by_range: dict[int, bytes] = {}
    keys = (b"{%d}%s" % (tag, CHECKPOINT_KEY) for tag in count())
    while len(by_range) < _SLOTS // _SLOTS_PER_CHECKPOINT:
        by_range.setdefault(key_slot(key := next(keys)) // _SLOTS_PER_CHECKPOINT, key)
    return list(by_range.values())


async def _reply(call: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(_REPLY_SECONDS):  # the client's timeout is slower
            return await call
    except (ValkeyError, ValkeyClusterException, OSError) as error:
        # Only its kind: the text of a pipeline's error quotes the command.
        raise Unavailable(f"Valkey is unavailable ({type(error).__name__}): try again") from error
