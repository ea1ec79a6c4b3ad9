"""Reads windows for scoring. Where it cannot, the window is empty, and the fallback answers."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

from prometheus_client import Counter, Gauge

from wherenext.domain.kinds import EVENT_KINDS, EventKind
from wherenext.domain.window import parse_window
from wherenext.errors import Damaged, Unavailable, UnreadableFormat
from wherenext.storage.repairs import lost_keys, request_repairs
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import require_consistent
from wherenext.v1.state_pb2 import StoredWindow

logger = logging.getLogger(__name__)
USABLE = Gauge("wherenext_store_usable", "0 while the store is down, or being rebuilt.")
UNREADABLE = Counter("wherenext_unreadable_windows", "Reads of a damaged or too new window.")

_READ_SECONDS = 1
_MAX_NOTED = 1000
_EMPTY = parse_window(None)

Windows = Mapping[EventKind, StoredWindow]  # of one user
NO_WINDOWS: Windows = dict.fromkeys(EVENT_KINDS, _EMPTY)


class WindowReader:
    def __init__(self, store: Store) -> None:
        self._store, self._is_usable = store, False
        self._damaged: set[bytes] = set()  # keys, until they are reported
        self._absent: set[bytes] = set()  # new users', unless they are lost

    async def check_store(self) -> None:
        """A store that went back in time may show the deleted and the hidden again."""
        await require_consistent(self._store)
        self.set_usable(True)

    async def read(self, kinds: Sequence[EventKind], users: list[bytes]) -> list[Windows]:
        """In one round trip."""
        keys = [kind.window_key(user) for user in users for kind in kinds]
        windows = iter(await self._read(keys))
        return [dict(zip(kinds, windows, strict=False)) for _ in users]

    async def _read(self, keys: list[bytes]) -> list[StoredWindow]:
        if self._is_usable:
            try:
                async with asyncio.timeout(_READ_SECONDS):
                    return list(map(self._parsed, keys, await self._store.read(keys)))
            except (Unavailable, TimeoutError):
                self.set_usable(False)
        return [_EMPTY] * len(keys)

    def note_damage(self, *keys: bytes) -> None:
        self._damaged.update(keys)

    async def request_repairs(self) -> None:
        """Off the request path, because telling a lost window from a new user's takes reads."""
        absent, self._absent = list(self._absent), set()
        with suppress(Unavailable):
            broken = self._damaged.union(await lost_keys(self._store, absent))
            await request_repairs(self._store, broken)
            self._damaged -= broken

    def _parsed(self, key: bytes, value: bytes | None) -> StoredWindow:
        if value is None:
            if len(self._absent) < _MAX_NOTED:
                self._absent.add(key)
            return _EMPTY
        try:
            return parse_window(value)
        except UnreadableFormat as error:
            UNREADABLE.inc()
            if isinstance(error, Damaged):
                self.note_damage(key)
            return _EMPTY

    def set_usable(self, is_usable: bool) -> None:
        if self._is_usable and not is_usable:
            logger.warning("the store is down or being rebuilt: the fallback answers meanwhile")
        self._is_usable = is_usable
        USABLE.set(is_usable)
