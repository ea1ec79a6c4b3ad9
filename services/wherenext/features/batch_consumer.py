"""Makes Faust hand its agent a whole fetch at a time.

Faust spends more on passing one record along than we do on applying it. It also acknowledges
records that a rebalance made it skip, so here only the agent moves the offsets.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from faust.transport.drivers.aiokafka import Consumer


@dataclass
class Fetch:
    records: dict[Any, list[Any]]  # aiokafka's, by partition
    offsets: dict[Any, int]  # the consumer's: what Faust may commit, by partition
    is_taken: bool = False
    is_done: asyncio.Event = field(default_factory=asyncio.Event)

    def batches(self, size: int) -> Iterator[list[Any]]:
        records = [record for some in self.records.values() for record in some]
        return (records[start : start + size] for start in range(0, len(records), size))

    async def commit(self, batch: list[Any]) -> None:
        """Faust sends the offsets to Kafka at its next commit interval."""
        ends = {(record.topic, record.partition): record.offset + 1 for record in batch}
        self.offsets.update((tp, ends[tp]) for tp in self.records if tp in ends)


class BatchConsumer(Consumer):
    """Each fetch is applied before the next, which is harmless if its partitions have moved."""

    logger = Consumer.logger

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._offsets: dict[Any, int] = {}

    async def _drain_messages(self, fetcher: Any) -> None:
        # If prefetched records wait this long for us, aiokafka polls again without their
        # partitions, which then stall for 1.5 s. Its default, 0.1 s, is less than a fetch may take.
        self._thread._ensure_consumer()._fetcher._prefetch_backoff = 2
        with suppress(*self.consumer_stopped_errors):
            while not (self.should_stop or fetcher.should_stop):
                fetched, _ = await self._wait_next_records(timeout=1)
                if records := {tp: some for tp, some in (fetched or {}).items() if some}:
                    await self._deliver(Fetch(records, self._offsets))
                else:
                    await asyncio.sleep(0.001)

    async def _deliver(self, fetch: Fetch) -> None:
        first = next(iter(fetch.records.values()))[0]
        while not fetch.is_done.is_set():
            partition = next(iter(self._active_partitions), None)  # each one leads to our agent
            # Sent until the agent takes it, because Faust drops its queue in a rebalance.
            if partition and self.flow_active and not fetch.is_taken:
                message: Any = self._to_message(partition, first)
                message.value = fetch
                await self.app.topics.on_message(message)
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await fetch.is_done.wait()

    def _filter_committable_offsets(self, tps: Any) -> dict[Any, int]:
        return {tp: end for tp, end in self._offsets.items() if self._should_commit(tp, end)}
