"""The log of the full stack, through kafka-python."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    KafkaError,
    LeaderNotAvailableError,
    NotCoordinatorError,
)

from wherenext.domain.kinds import INPUT_TOPICS, Topic
from wherenext.errors import Unavailable
from wherenext.settings import Settings
from wherenext.storage.log import ConsumedRecord, ProducedRecord
from wherenext.storage.log.kafka_config import (
    WAIT_SECONDS,
    client_options,
    features_group,
    topic_name,
)
from wherenext.storage.log.topics import configs_found

T = TypeVar("T")

_COORDINATOR_STARTING = (
    CoordinatorNotAvailableError,
    CoordinatorLoadInProgressError,
    NotCoordinatorError,
)


class Progress(NamedTuple):
    """How far the feature service has come in one partition."""

    topic: Topic
    partition: int
    span: range
    committed: int

    @property
    def name(self) -> str:
        return f"{self.topic}/{self.partition}"

    @property
    def lag(self) -> int:
        return max(self.span.stop - max(self.span.start, self.committed), 0)


class KafkaLog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._names = {topic: topic_name(settings, topic) for topic in Topic}
        self._client = client_options(settings)
        self._connecting, self._reading = asyncio.Lock(), asyncio.Lock()

    async def append(self, messages: Sequence[ProducedRecord]) -> None:
        if not messages:
            return
        await self.connect()
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[None] = loop.create_future()
        unacknowledged = set(range(len(messages)))

        def settle(error: Exception | None) -> None:
            if outcome.done():
                return
            if error is None:
                outcome.set_result(None)
            else:
                outcome.set_exception(_unavailable(error))

        def acknowledged(index: int, _: object) -> None:  # on the producer's thread
            unacknowledged.discard(index)
            if not unacknowledged:
                loop.call_soon_threadsafe(settle, None)

        try:
            for index, (topic, key, value) in enumerate(messages):
                sent = self._producer.send(self._names[topic], value, key)
                sent.add_callback(acknowledged, index)
                sent.add_errback(loop.call_soon_threadsafe, settle)
            await asyncio.wait_for(outcome, WAIT_SECONDS + 1)
        except (KafkaError, TimeoutError) as error:
            outcome.cancel()
            raise _unavailable(error) from error

    async def connect(self) -> None:
        if "_producer" not in vars(self):
            await _in_thread(self._connecting, lambda: self._producer)

    async def read(self, topic: Topic, after: dict[int, int], limit: int) -> list[ConsumedRecord]:
        return await _in_thread(self._reading, lambda: self._read(topic, after, limit))

    async def spans(self, topic: Topic) -> dict[int, range]:
        spans = await _in_thread(self._reading, lambda: self._spans(topic))
        return {partition.partition: span for partition, span in spans.items()}

    async def retention(self) -> float:
        return await _in_thread(self._reading, self._retention)

    async def backlog(self) -> int:
        return sum(each.lag for each in await self.progress())

    async def progress(self) -> list[Progress]:
        return await _in_thread(self._reading, self._progress)

    async def expire(self, archived: Mapping[Topic, Mapping[int, int]], before: int) -> None:
        """Nothing to do: the broker expires records by itself."""

    async def aclose(self) -> None:
        for name in ("_producer", "_consumer", "_admin"):
            if client := vars(self).pop(name, None):
                await asyncio.to_thread(client.close)

    @cached_property
    def _producer(self) -> Any:
        producer = KafkaProducer(
            **self._client,
            acks="all",
            allow_auto_create_topics=False,
            batch_size=256 * 1024,
            request_timeout_ms=WAIT_SECONDS * 1000 // 2,
            delivery_timeout_ms=WAIT_SECONDS * 1000,
            max_block_ms=WAIT_SECONDS * 1000,
            metrics_enabled=False,
        )
        try:
            for name in self._names.values():  # with its metadata at hand, `send` never blocks
                producer.partitions_for(name)
        except KafkaError:
            producer.close()
            raise
        return producer

    @cached_property
    def _consumer(self) -> Any:
        return KafkaConsumer(
            **self._client,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            allow_auto_create_topics=False,
        )

    @cached_property
    def _admin(self) -> Any:
        return KafkaAdminClient(**self._client)

    def _spans(self, *topics: Topic) -> dict[Any, range]:
        consumer, partitions = self._consumer, []
        for name in map(self._names.__getitem__, topics):
            if not (numbers := consumer.partitions_for_topic(name)):
                raise Unavailable(f"Kafka has no topic {name}: run `wherenext topics`")
            partitions += [TopicPartition(name, number) for number in numbers]
        try:
            firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        except KeyError:  # how kafka-python fails while only some partitions have a leader
            raise LeaderNotAvailableError from None
        return {partition: range(firsts[partition], ends[partition]) for partition in partitions}

    def _retention(self) -> float:
        """As the broker has it, which may not be what we asked for."""
        found = configs_found(self._admin, self._names[Topic.EVENTS], ["retention.ms"])
        milliseconds = int(found["retention.ms"])
        return milliseconds * 1000 if milliseconds > 0 else math.inf

    def _read(self, topic: Topic, after: dict[int, int], limit: int) -> list[ConsumedRecord]:
        consumer, spans = self._consumer, self._spans(topic)
        partitions = list(spans)
        if consumer.assignment() != set(partitions):
            consumer.assign(partitions)
        for partition, span in spans.items():
            wanted = max(span.start, after.get(partition.partition, -1) + 1)
            if consumer.position(partition) != wanted:  # a seek throws away what was prefetched
                consumer.seek(partition, wanted)
        records: list[ConsumedRecord] = []
        while len(records) < limit and any(
            consumer.position(p) < spans[p].stop for p in partitions
        ):
            polled = consumer.poll(WAIT_SECONDS * 1000, max_records=limit - len(records))
            if not polled and not records:
                self._spans(topic)  # raises if the silence is an outage
            records += (
                ConsumedRecord(topic, r.partition, r.offset, r.timestamp * 1000, r.value or b"")
                for batch in polled.values()
                for r in batch
            )
        return records

    def _committed(self) -> dict[Any, int]:
        group = features_group(self._settings)
        for _ in range(10 * WAIT_SECONDS):
            with suppress(*_COORDINATOR_STARTING):
                return {
                    p: o.offset for p, o in self._admin.list_group_offsets(group)[group].items()
                }
            time.sleep(0.1)
        raise CoordinatorNotAvailableError

    def _progress(self) -> list[Progress]:
        topics, committed = {name: topic for topic, name in self._names.items()}, self._committed()
        return [
            Progress(topics[p.topic], p.partition, span, max(committed.get(p, 0), 0))
            for p, span in self._spans(*INPUT_TOPICS).items()
        ]


async def _in_thread(lock: asyncio.Lock, call: Callable[[], T]) -> T:
    try:
        async with asyncio.timeout(3 * WAIT_SECONDS), lock:
            return await asyncio.to_thread(call)
    except (KafkaError, TimeoutError) as error:
        raise _unavailable(error) from error


def _unavailable(error: Exception) -> Unavailable:
    return Unavailable(f"Kafka is unavailable ({type(error).__name__}): try again")
