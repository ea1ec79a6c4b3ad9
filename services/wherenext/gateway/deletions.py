"""Which published items a deletion covers, so that Publish does not acknowledge them as kept."""

import asyncio
import time
from collections.abc import Sequence

from wherenext.domain.cutoff import Cutoff
from wherenext.domain.event_deletions import decode
from wherenext.domain.kinds import EventKind, Topic
from wherenext.domain.places import parse_place, place_key
from wherenext.domain.window import Window, parse_window, user_hash
from wherenext.errors import Unavailable, UnreadableFormat
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.follower import Follower
from wherenext.storage.log import Log
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import require_consistent

_LOOKUP_SECONDS = 0.5
_TRUSTED_SECONDS = 0.2  # between checks that the store is not being rebuilt


class Deletions:
    """Asks the store. Publish must work without that, and the log is asked meanwhile."""

    def __init__(self, log: Log, store: Store) -> None:
        self._log, self._store, self._trusted_until = log, store, 0.0
        self._logged: _LoggedDeletions | None = None

    async def of_users(self, kind: EventKind, user_ids: set[str]) -> dict[str, Window]:
        """Windows that hold only what was deleted, for the users who have deleted anything."""
        users = {user_hash(user_id): user_id for user_id in user_ids}
        try:
            values = await self._read(list(map(kind.window_key, users)))
            return {
                user_id: Window(cutoff=Cutoff.of(each), deletions=decode(each.event_deletions))
                for user_id, each in zip(users.values(), map(parse_window, values), strict=True)
                if each.deletion_micros or each.event_deletions
            }
        except (Unavailable, TimeoutError, UnreadableFormat):
            cutoffs = (await self._from_the_log()).deletions
            return {
                users[user]: Window(cutoff=cutoffs[user]) for user in users.keys() & cutoffs.keys()
            }

    async def of_places(self, place_ids: set[str]) -> dict[str, int]:
        """Only those that have one."""
        try:
            values = await self._read(list(map(place_key, place_ids)))
            places = zip(place_ids, map(parse_place, values), strict=True)
            times = {place_id: each.deletion_micros for place_id, each in places}
        except (Unavailable, TimeoutError, UnreadableFormat):
            times = (await self._from_the_log()).place_deletions
        return {place_id: times[place_id] for place_id in place_ids if times.get(place_id)}

    async def _read(self, keys: Sequence[bytes]) -> list[bytes | None]:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            if (now := time.monotonic()) >= self._trusted_until:
                await require_consistent(self._store)
                self._trusted_until = now + _TRUSTED_SECONDS
            values = await self._store.read(keys)
        self._logged = None  # it may be large
        return values

    async def _from_the_log(self) -> DecodedBatch:
        self._logged = self._logged or _LoggedDeletions(self._log)
        return await self._logged.current()


class _LoggedDeletions:
    def __init__(self, log: Log) -> None:
        self._follower, self._all = Follower(log, Topic.DELETIONS, since=0), DecodedBatch()
        self._reading: asyncio.Task[None] | None = None

    async def current(self) -> DecodedBatch:
        """Callers share one read, and its failure."""
        if not self._reading or self._reading.done():
            self._reading = asyncio.create_task(self._read())
        await asyncio.shield(self._reading)
        return self._all

    async def _read(self) -> None:
        async for batch in self._follower.news():
            self._all.add_removals(batch)
