"""Makes Faust hand its agent a whole fetch at a time.

Faust spends more on passing one record along than we do on applying it. It also acknowledges
records that a rebalance made it skip, so here offsets follow only what the agent has finished.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from faust.transport.drivers.aiokafka import Consumer


@dataclass
class Fetch:
    records: dict[Any, list[Any]]  # aiokafka's, by partition
    is_taken: bool = False
    is_applied: asyncio.Event = field(default_factory=asyncio.Event)


class BatchConsumer(Consumer):
    """Each fetch is applied before the next, which is harmless if its partitions have moved."""

    logger = Consumer.logger

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._applied: dict[Any, int] = {}

    async def _drain_messages(self, fetcher: Any) -> None:
        # When we have left a fetch untaken for this long, aiokafka polls without its partitions,
        # and they wait 1.5 s for that poll to end. Its 0.1 s is less than a large fetch takes us.
        self._thread._ensure_consumer()._fetcher._prefetch_backoff = 2
        with suppress(*self.consumer_stopped_errors):
            while not (self.should_stop or fetcher.should_stop):
                fetched, _ = await self._wait_next_records(timeout=1)
                if records := {tp: some for tp, some in (fetched or {}).items() if some}:
                    await self._deliver(Fetch(records))
                    self._applied |= {tp: some[-1].offset + 1 for tp, some in records.items()}
                else:
                    await asyncio.sleep(0.001)

    async def _deliver(self, fetch: Fetch) -> None:
        first = next(iter(fetch.records.values()))[0]
        while not fetch.is_applied.is_set():
            partition = next(iter(self._active_partitions), None)  # any leads to the agent
            if partition and self.flow_active and not fetch.is_taken:  # a rebalance may drop it
                message: Any = self._to_message(partition, first)
                message.value = fetch
                await self.app.topics.on_message(message)
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await fetch.is_applied.wait()

    def _filter_committable_offsets(self, tps: Any) -> dict[Any, int]:
        return {tp: end for tp, end in self._applied.items() if self._should_commit(tp, end)}
