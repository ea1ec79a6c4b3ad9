"""Keeps a working session with Valkey, through restarts and failovers."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

from prometheus_client import Counter

from wherenext.errors import Unavailable
from wherenext.process.lifecycle import OutageLog
from wherenext.settings import Settings
from wherenext.storage.store.valkey_errors import Full, Unusable, explained
from wherenext.storage.store.valkey_session import Address, Session

T = TypeVar("T")
logger = logging.getLogger(__name__)
FULL = Counter("wherenext_store_full_refusals", "Writes that Valkey refused because it is full.")

_REPLY_SECONDS = 5
_CHECK_SECONDS = 1  # a session that has gone unchecked for longer is checked before it is used
_RETRY_SECONDS = 0.2  # between attempts to connect, each of which may cost a TLS context


class Link:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._session: Session | None = None
        self._known_nodes: list[Address] = []
        self._has_answered = False
        self._retry_at = 0.0
        self._renewal: asyncio.Task[Session | Unavailable] | None = None
        self._outages = OutageLog(logger)

    async def session(self) -> Session:
        """One whose servers were found usable within the last second."""
        session, now = self._session, time.monotonic()
        if session and not session.is_closed and now < session.checked_at + _CHECK_SECONDS:
            return session
        if not self._renewal or (self._renewal.done() and now >= self._retry_at):
            self._renewal = asyncio.create_task(self._renew())
        # Shielded, or callers with short deadlines would never find out that a server is frozen.
        outcome = await asyncio.shield(self._renewal)
        if isinstance(outcome, Unavailable):
            raise Unavailable(str(outcome))
        return outcome

    async def reply(self, session: Session, call: Awaitable[T]) -> T:
        """Ends the session if the call fails."""
        try:
            async with asyncio.timeout(_REPLY_SECONDS):
                return await call
        except Exception as error:  # a client that closes under a call raises errors of any kind
            failure = explained(error, self._has_answered)
        if not session.is_closed:  # otherwise this only follows from an earlier failure
            self._log(failure)
            if isinstance(failure, Full):
                FULL.inc()  # and reads still work
            else:
                await session.aclose()
        raise failure

    async def aclose(self) -> None:
        if self._renewal:
            self._renewal.cancel()
            await asyncio.wait([self._renewal])
        if self._session:
            await self._session.aclose()

    async def _renew(self) -> Session | Unavailable:
        """Returns its failure, because every caller may have stopped waiting for it."""
        if (session := self._session) and not session.is_closed:
            with suppress(Unavailable):
                await self.reply(session, session.checkpoints(one_per_server=True))
                return session
        try:
            self._session = session = self._new_session()
            await self.reply(session, session.open())
        except Unavailable as failure:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return failure
        self._known_nodes, self._has_answered = session.nodes(), True
        return session

    def _new_session(self) -> Session:
        try:
            return Session(self._settings, self._known_nodes)
        except Exception as error:
            self._log(failure := explained(error, self._has_answered))
            raise failure from None

    def _log(self, failure: Unavailable) -> None:
        level = logging.ERROR if isinstance(failure, Unusable) else logging.WARNING
        self._outages.note(str(failure), level)
