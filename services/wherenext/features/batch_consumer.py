"""Makes Faust hand its agent a whole fetch at a time.

Faust spends more on passing one record along than we do on applying it. It also acknowledges
records that a rebalance made it skip, so here offsets move only once a fetch is applied.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer

from wherenext.storage.log.kafka_config import is_filler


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


class _Polled(dict[Any, list[Any]]):
    """Records by partition, and where the consumer stood when it had returned them."""

    positions: dict[Any, int]


class _CommittedReader(AIOKafkaConsumerThread):
    """Leaves out open and aborted transactions, and says how far it has read."""

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"  # Faust has no setting for only this
        return consumer

    async def _fetch_records(self, consumer: Any, *arguments: Any, **options: Any) -> _Polled:
        fetched = await super()._fetch_records(consumer, *arguments, **options)
        polled = _Polled()
        for partition, records in fetched.items():
            if kept := [record for record in records if not is_filler(record)]:
                polled[partition] = kept
        # Unlike `consumer.position`, this never waits, so no rebalance can come in between.
        subscription = consumer._subscription.subscription
        assignment = subscription and subscription.assignment
        states = {tp: assignment.state_value(tp) for tp in consumer.assignment()}
        polled.positions = {tp: s.position for tp, s in states.items() if s.has_valid_position}
        return polled


class BatchConsumer(Consumer):
    """Each fetch is applied before the next, which is harmless if its partitions have moved."""

    logger = Consumer.logger

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._offsets: dict[Any, int] = {}

    async def on_partitions_revoked(self, revoked: Any) -> None:
        await super().on_partitions_revoked(revoked)
        self._offsets = {}  # the next assignment may be of new topics with the same names

    def _new_consumer_thread(self) -> AIOKafkaConsumerThread:
        return _CommittedReader(self, loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: Any) -> None:
        # If prefetched records wait this long for us, aiokafka polls again without their
        # partitions, which then stall for 1.5 s. Its default, 0.1 s, is less than a fetch may take.
        self._thread._ensure_consumer()._fetcher._prefetch_backoff = 2
        with suppress(*self.consumer_stopped_errors):
            while not (self.should_stop or fetcher.should_stop):
                offsets = self._offsets
                polled, _ = await self._wait_next_records(timeout=1)
                if not isinstance(polled, _Polled):  # no partition is ours
                    continue
                if polled:
                    await self._deliver(Fetch(polled, offsets))
                else:
                    await asyncio.sleep(0.001)
                # Past transactions' markers and aborted records too, or they would be lag for ever.
                offsets.update(polled.positions)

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
        # Lower ones too, unlike Faust: the committed one may be of a log that was replaced.
        return {tp: end for tp, end in self._offsets.items() if end != self._committed_offset[tp]}
