"""The log of the full stack, through kafka-python."""

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, OffsetAndMetadata
from kafka.errors import KafkaError

from wherenext.domain.kinds import INPUT_TOPICS, Topic
from wherenext.settings import Settings
from wherenext.storage.log import ConsumedRecord, ProducedRecord
from wherenext.storage.log.kafka_client import Client, open_client
from wherenext.storage.log.kafka_config import (
    FILLER_KEY,
    REQUEST_MS,
    WAIT_SECONDS,
    features_group,
    tls_context,
    topic_name,
)
from wherenext.storage.log.kafka_errors import outage, refusal
from wherenext.storage.log.kafka_offsets import (
    committed_offsets,
    first_offsets_after,
    require_topics,
    spans_of,
)
from wherenext.storage.log.kafka_reader import open_consumer, read_spans
from wherenext.storage.log.kafka_writer import Outgoing, learn_partitions, open_producer, send_all
from wherenext.storage.log.topics import KEPT_UNTIL_ARCHIVED, configs_found

T = TypeVar("T")

_RETRY_SECONDS = 0.25
_GIVE_UP_SECONDS = 3 * WAIT_SECONDS  # an attempt may wait behind others, and then to connect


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
        tls_context(settings)  # a bad file should stop a service as it starts
        self._settings, self._group = settings, features_group(settings)
        self._names = {topic: topic_name(settings, topic) for topic in Topic}
        self._admin = Client(
            partial(open_client, KafkaAdminClient, settings, request_timeout_ms=REQUEST_MS)
        )
        self._consumer = Client(partial(open_consumer, settings))
        self._producer = Client(partial(open_producer, settings))
        self._ready_producer: Any = None  # one that knows every topic's partitions
        self._connecting = asyncio.Lock()
        self._ids_read: dict[Topic, object] = {}

    async def append(self, messages: Sequence[ProducedRecord]) -> None:
        await self._send([(self._names[topic], value, key, None) for topic, key, value in messages])

    async def connect(self) -> None:
        """Spares the first append the wait."""
        if self._ready_producer is None:
            await self._retrying(self._connect, "Write")

    async def read(self, topic: Topic, after: dict[int, int], limit: int) -> list[ConsumedRecord]:
        return [
            ConsumedRecord(topic, r.partition, r.offset, r.timestamp * 1000, r.value or b"")
            for r in await self._retrying(partial(self._read, topic, after, limit), "Read")
        ]

    async def spans(self, topic: Topic) -> dict[int, range]:
        return _by_number(await self._ask(self._spans, topic))

    async def offsets_after(self, topic: Topic, time: int) -> dict[int, int]:
        return _by_number(
            await self._ask(
                lambda admin: first_offsets_after(admin, self._spans(admin, topic), time)
            )
        )

    async def identity(self) -> str:
        """Changes when an input topic is made anew, since its offsets then mean other records."""
        topics = await self._ask(self._describe, *sorted(INPUT_TOPICS))
        ids = " ".join(str(topic["topic_id"]) for topic in topics)
        return hashlib.sha256(ids.encode()).hexdigest()[:12]

    async def retention(self) -> float:
        """As the broker has it, which may not be what we asked for."""
        return await self._ask(self._retention, right="DescribeConfigs")

    async def backlog(self) -> int:
        return sum(each.lag for each in await self.progress())

    async def progress(self) -> list[Progress]:
        return await self._ask(self._progress)

    async def rewind_stale_offsets(self) -> None:
        """A worker that outlives a cluster may commit its offsets to the one that replaces it.

        Once the new log grew past them, the group would start there and skip records.
        """
        await self._ask(self._rewind_stale_offsets)

    async def expire(self, archived: Mapping[Topic, Mapping[int, int]], before: int) -> None:
        """Only places and weather: the broker expires the others by itself."""
        for topic in filter(archived.__contains__, KEPT_UNTIL_ARCHIVED):
            emptied = await self._ask(self._expire, topic, archived[topic], before, right="Delete")
            # Deleted records stay on disk in the newest segment, and only a write starts another.
            await self._send([(each.topic, None, FILLER_KEY, each.partition) for each in emptied])

    async def aclose(self) -> None:
        self._ready_producer = None
        for client in (self._producer, self._consumer, self._admin):
            await client.aclose()

    async def _connect(self) -> None:
        async with self._connecting:
            if self._ready_producer is None:
                # The producer would only time out, where this names the missing topic or right.
                await self._admin.call(self._describe, *Topic)
                await self._producer.call(learn_partitions, self._names.values())
                self._ready_producer = self._producer.current

    async def _send(self, messages: Sequence[Outgoing]) -> None:
        if not messages:
            return
        while (producer := self._ready_producer) is None:
            await self.connect()
        try:
            await send_all(producer, messages)
        except (KafkaError, TimeoutError) as error:
            if producer is self._ready_producer:
                self._ready_producer = None
                self._producer.discard(producer)
            raise refusal(error, self._settings, "Write") or outage(error) from error

    async def _read(self, topic: Topic, after: dict[int, int], limit: int) -> list[Any]:
        [found] = await self._admin.call(self._describe, topic)
        if self._ids_read.get(topic, found["topic_id"]) != found["topic_id"]:
            await self._consumer.aclose()  # it may have prefetched from the topic that is gone
        self._ids_read[topic] = found["topic_id"]
        unread = {
            each: rest
            for each, span in (await self._admin.call(spans_of, [found])).items()
            if (rest := range(max(span.start, after.get(each.partition, -1) + 1), span.stop))
        }
        return await self._consumer.call(read_spans, unread, limit) if unread else []

    async def _ask(self, question: Callable[..., T], *arguments: Any, right: str = "Read") -> T:
        return await self._retrying(partial(self._admin.call, question, *arguments), right)

    async def _retrying(self, attempt: Callable[[], Awaitable[T]], right: str) -> T:
        """Rides out a change of leader or coordinator. `right` is what it needs on the topics."""
        deadline = monotonic() + WAIT_SECONDS
        try:
            async with asyncio.timeout(_GIVE_UP_SECONDS):
                while True:
                    try:
                        return await attempt()
                    except KafkaError as error:
                        if refused := refusal(error, self._settings, right):
                            raise refused from error
                        if monotonic() > deadline:
                            raise
                    await asyncio.sleep(_RETRY_SECONDS)
        except (KafkaError, TimeoutError) as error:
            raise outage(error) from error

    # The rest run on the admin client's thread.

    def _describe(self, admin: Any, *topics: Topic) -> list[Any]:
        return require_topics(admin, [self._names[topic] for topic in topics])

    def _spans(self, admin: Any, *topics: Topic) -> dict[Any, range]:
        return spans_of(admin, self._describe(admin, *topics))

    def _retention(self, admin: Any) -> float:
        [events] = self._describe(admin, Topic.EVENTS)
        milliseconds = int(configs_found(admin, events["name"], ["retention.ms"])["retention.ms"])
        return milliseconds * 1000 if milliseconds > 0 else math.inf

    def _progress(self, admin: Any) -> list[Progress]:
        topics = {name: topic for topic, name in self._names.items()}
        return [
            Progress(topics[each.topic], each.partition, span, offset if offset <= span.stop else 0)
            for each, span, offset in self._committed(admin)
        ]

    def _committed(self, admin: Any) -> list[tuple[Any, range, int]]:
        """Offsets before spans, so that only another log's can be past the end."""
        committed = committed_offsets(admin, self._group)
        spans = self._spans(admin, *INPUT_TOPICS)
        return [(each, span, committed.get(each, 0)) for each, span in spans.items()]

    def _rewind_stale_offsets(self, admin: Any) -> None:
        if stale := {
            each: OffsetAndMetadata(span.start, "", -1)
            for each, span, offset in self._committed(admin)
            if offset > span.stop
        }:
            # Refused if the group has members, who then overwrite them at their first commit.
            admin.alter_group_offsets(self._group, stale)

    def _expire(
        self, admin: Any, topic: Topic, archived: Mapping[int, int], before: int
    ) -> list[Any]:
        """Returns the partitions whose records are now all deleted."""
        committed, spans = committed_offsets(admin, self._group), self._spans(admin, topic)
        emptied = []
        for each, first_recent in first_offsets_after(admin, spans, before - 1).items():
            start = min(archived.get(each.partition, -1) + 1, committed.get(each, 0), first_recent)
            if start > spans[each].start:
                admin.delete_records({each: start})  # for several, it would blur the error's kind
            if 0 < spans[each].stop <= max(start, spans[each].start):
                emptied.append(each)
        return emptied


def _by_number(by_partition: Mapping[Any, T]) -> dict[int, T]:
    return {each.partition: value for each, value in by_partition.items()}
