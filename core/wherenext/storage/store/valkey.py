"""The store of the full stack: one Valkey server, or a cluster."""

import hashlib
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

from valkey.crc import key_slot

from wherenext.common import clock
from wherenext.errors import Unavailable
from wherenext.settings import Settings
from wherenext.storage.store import Change, Checkpoint, Write
from wherenext.storage.store.checkpoints import are_current
from wherenext.storage.store.valkey_link import Link
from wherenext.storage.store.valkey_session import ScriptCall, Session

_WRITES_PER_CALL = 500  # a script blocks every reader while it runs
_KEYS_PER_SCAN = 1000
_ABOVE_ANY_SCORE = 2**53
_REBUILDING = "the store is being rebuilt: try again"

# KEYS: each write's key, then the list of changes if any write needs it.
# ARGV: for each write, the SHA-1 of the expected value, the new value, SET or DEL, and
# `publish_change`; then the time.
#
# Valkey does not undo a script that fails, so nothing may fail after the first write. The first
# line has a full or read-only server refuse the script whole, and rights are asked for in advance.
# MGET, unlike GET, takes a key of another type as absent.
#
# The list's empty member names the list: its score is minus the time when the list began.
_COMPARE_AND_SET = """#!lua
local made, count, now = {}, (#ARGV - 1) / 4, ARGV[#ARGV]
local changes, position = KEYS[count + 1], nil
for _, call in ipairs({{'SET', KEYS[1], ''}, {'DEL', KEYS[1]}, {'ZADD', KEYS[#KEYS], 0, ''}}) do
  if not redis.acl_check_cmd(unpack(call)) then
    return redis.error_reply("NOPERM '" .. call[1] .. "'")
  end
end
if changes then
  local last = redis.call('ZRANGE', changes, -1, -1, 'WITHSCORES')
  position = math.max(tonumber(now), tonumber(last[2] or 0))
  redis.call('ZADD', changes, 'NX', '-' .. now, '')
end
for i = 1, count do
  local key, current = KEYS[i], redis.call('MGET', KEYS[i])[1]
  made[i] = (current and redis.sha1hex(current) or '') == ARGV[4 * i - 3] and 1 or 0
  if made[i] == 1 then
    if ARGV[4 * i] == '1' then
      position = position + 1
      redis.call('ZADD', changes, string.format('%.0f', position), key)
    end
    if ARGV[4 * i - 1] == 'DEL' then
      redis.call('DEL', key)
    else
      redis.call('SET', key, ARGV[4 * i - 2])
    end
  end
end
return made
"""
# The list's name, and a page of its keys and scores after a score.
_CHANGES = """#!lua flags=no-writes
local function between(low, high)
  return redis.call('ZRANGE', KEYS[1], low, high, 'BYSCORE', 'LIMIT', 0, ARGV[2], 'WITHSCORES')
end
return {between('-inf', '(0')[2] or '', between('(' .. ARGV[1], '+inf')}
"""


class ValkeyStore:
    def __init__(self, settings: Settings) -> None:
        self._link = Link(settings)
        self._is_cluster = settings.valkey_cluster
        self._prefix = f"{settings.prefix}:".encode()
        self._changes = self._prefix + b"{catalogue}changes"
        self._judged: Session | None = None  # whose checkpoints the caller last asked for
        self._list: tuple[str, bytes] | None = None  # the run and the name of the list last read
        self._list_start = 0  # added to that list's scores, to make positions

    async def read(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return await self._read(await self._readable(), keys) if keys else []

    async def scan(self, prefix: bytes) -> AsyncIterator[list[tuple[bytes, bytes]]]:
        session = await self._readable()  # one throughout, since a cursor is good for one run
        pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", self._prefix + prefix) + b"*"
        cursors: dict[str, int] = {}
        while not cursors or any(cursors.values()):
            found = await self._link.reply(session, session.scan(pattern, cursors, _KEYS_PER_SCAN))
            keys = [key.removeprefix(self._prefix) for key in found]
            values = zip(keys, await self._read(session, keys), strict=True)
            if page := [(key, value) for key, value in values if value is not None]:
                yield page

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
        session = await self._link.session()
        replies = await self._link.reply(session, session.run(_COMPARE_AND_SET, calls))
        made = [False] * len(writes)
        for group, outcomes in zip(groups, replies, strict=True):
            for index, outcome in zip(group, outcomes, strict=True):
                made[index] = bool(outcome)
        return made

    async def changes(self, after: int, limit: int) -> list[Change]:
        session = await self._link.session()
        # A page that was read during a rebuild may be out of date by the time that it ends.
        if self._judged and not are_current(session.last_checkpoints):
            raise Unavailable(_REBUILDING)
        page = await self._link.reply(session, self._listed(session, after, limit))
        values = await self._read(session, [key for _, key in page])
        return [Change(*listed, value) for listed, value in zip(page, values, strict=True)]

    async def checkpoints(self, one_per_server: bool = False) -> list[Checkpoint]:
        session = await self._link.session()
        checkpoints = await self._link.reply(session, session.checkpoints(one_per_server))
        self._judged = session
        return checkpoints

    async def aclose(self) -> None:
        await self._link.aclose()

    async def _readable(self) -> Session:
        """What the caller made of the checkpoints holds only for the session that gave them."""
        judged = self._judged  # before any wait, in which another caller may ask for them again
        session = await self._link.session()
        if judged and session is not judged and not are_current(session.last_checkpoints):
            raise Unavailable(_REBUILDING)
        return session

    async def _read(self, session: Session, keys: Sequence[bytes]) -> list[bytes | None]:
        if not keys:
            return []
        read = session.client.mget_nonatomic if self._is_cluster else session.client.mget
        return list(await self._link.reply(session, read([self._prefix + key for key in keys])))

    async def _listed(self, session: Session, after: int, limit: int) -> list[tuple[int, bytes]]:
        """A list that was emptied or went back in time may use scores again, whatever the clocks.

        So another list, or another run's, is read from its start, at positions above all before.
        """
        while True:
            arguments = [b"%d" % max(after - self._list_start, 0), b"%d" % limit]
            [(name, flat)] = await session.run(_CHANGES, [([self._changes], arguments)])
            before, self._list = self._list, (session.run_id(self._changes), name)
            if before in (None, self._list):
                return [
                    (self._list_start + int(float(score)), key.removeprefix(self._prefix))
                    for key, score in zip(flat[::2], flat[1::2], strict=True)
                ]
            self._list_start += _ABOVE_ANY_SCORE

    def _script_call(self, writes: list[Write]) -> ScriptCall:
        keys, arguments = [self._prefix + write.key for write in writes], []
        for _, expected, value, publish_change in writes:
            digest = b"" if expected is None else hashlib.sha1(expected).hexdigest().encode()
            command = b"DEL" if value is None else b"SET"
            arguments += [digest, value or b"", command, b"1" if publish_change else b"0"]
        if any(write.publish_change for write in writes):
            keys.append(self._changes)
        return keys, [*arguments, b"%d" % clock.now()]
