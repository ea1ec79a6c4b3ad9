"""Logs the lists served to a sample of users, off the request path, for the live hit rate."""

import asyncio
import random
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from wherenext.common import clock
from wherenext.domain.kinds import QUERIES, SERVED, EventKind
from wherenext.domain.validation import CLOCK_TOLERANCE
from wherenext.errors import Unavailable
from wherenext.registry.deployment import stable_share
from wherenext.storage.log import Log
from wherenext.storage.records import pack
from wherenext.v1.recommender_pb2 import RecommendRequest, RelatedRequest, SuggestRequest
from wherenext.v1.records_pb2 import ServedList

_DEPTH = 10
_MAX_WAITING = 10_000


def new_list_id() -> str:
    return random.randbytes(8).hex()


class ImpressionLog:
    """It samples users and not lists, so that all the lists before an event are known."""

    def __init__(self, log: Log, share: float) -> None:
        self._log, self._share = log, share
        self._waiting: deque[ServedList] = deque(maxlen=_MAX_WAITING)

    def wants(
        self, user_hash: bytes, request: RecommendRequest | RelatedRequest | SuggestRequest
    ) -> bool:
        """Not a request about another time, whose list does not predict the next event."""
        return stable_share(user_hash, 8) < self._share and not any(
            field.name.endswith("_time")
            and abs(clock.micros(value) - clock.now()) > CLOCK_TOLERANCE
            for field, value in request.ListFields()
        )

    def note(
        self,
        user_hash: bytes,
        kind: EventKind,
        surface: str,
        list_id: str,
        version: str,
        items: Iterable[str],
    ) -> None:
        served = ServedList(
            user_hash=user_hash,
            is_query=kind is QUERIES,
            surface=surface,
            list_id=list_id,
            version=version,
            items=islice(items, _DEPTH),
        )
        served.serve_time.CopyFrom(clock.timestamp(clock.now()))
        self._waiting.append(served)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self.flush()

    async def flush(self) -> None:
        lists = list(self._waiting)
        self._waiting.clear()
        with suppress(Unavailable):  # the lists are dropped, so that no answer waits for Kafka
            await self._log.append(pack(SERVED, None, lists, clock.now()))
