"""Reads windows for scoring. Where it cannot, the window is empty, and the fallback answers."""

import asyncio
import logging

from google.protobuf.message import DecodeError
from prometheus_client import Counter, Gauge

from wherenext.domain.kinds import EventKind
from wherenext.domain.window import parse_window
from wherenext.errors import Unavailable, UnreadableFormat
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import is_consistent
from wherenext.v1.state_pb2 import StoredWindow

logger = logging.getLogger(__name__)
USABLE = Gauge("wherenext_store_usable", "0 while the store is down, or being rebuilt.")
UNREADABLE = Counter("wherenext_unreadable_windows", "Reads of a damaged or too new window.")

_READ_SECONDS = 1


class WindowReader:
    def __init__(self, store: Store) -> None:
        self._store, self._is_usable = store, False

    async def check_store(self) -> bool:
        """A store that went back in time may show the deleted and the hidden again."""
        try:
            self._set_usable(await is_consistent(self._store))
        except Unavailable:
            self._set_usable(False)
        return self._is_usable

    async def read(self, kind: EventKind, users: list[bytes]) -> list[StoredWindow]:
        if self._is_usable:
            try:
                async with asyncio.timeout(_READ_SECONDS):
                    return list(
                        map(_parsed, await self._store.read(list(map(kind.window_key, users))))
                    )
            except (Unavailable, TimeoutError):
                self._set_usable(False)
        return [parse_window(None)] * len(users)

    def _set_usable(self, is_usable: bool) -> None:
        if self._is_usable and not is_usable:
            logger.warning("the store is down or being rebuilt: the fallback answers meanwhile")
        self._is_usable = is_usable
        USABLE.set(is_usable)


def _parsed(value: bytes | None) -> StoredWindow:
    try:
        return parse_window(value)
    except (DecodeError, UnreadableFormat):
        UNREADABLE.inc()
        return parse_window(None)
