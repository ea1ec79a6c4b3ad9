"""Reads what a topic gains, for a service that cannot learn it from the store meanwhile."""

import asyncio
from collections.abc import AsyncIterator

from wherenext.domain.kinds import Topic
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.log import Log
from wherenext.storage.records import unpack

_RECORDS_PER_STEP = 200


class Follower:
    def __init__(self, log: Log, topic: Topic, since: int) -> None:
        self._log, self._topic, self._since = log, topic, since
        self._after: dict[int, int] | None = None  # by partition: the last offset read

    async def news(self) -> AsyncIterator[DecodedBatch]:
        """Up to the topic's end. After a failure it starts over, as the log may be a new one."""
        after, self._after = self._after, None
        if after is None:
            firsts = await self._log.offsets_after(self._topic, self._since)
            after = {partition: first - 1 for partition, first in firsts.items()}
        while page := await self._log.read(self._topic, after, _RECORDS_PER_STEP):
            after |= {consumed.partition: consumed.offset for consumed in page}
            yield await asyncio.to_thread(unpack, page)
        self._after = after
