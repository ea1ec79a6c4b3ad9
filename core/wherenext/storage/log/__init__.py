"""The event log: Kafka, or SQLite in embedded mode."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from wherenext.domain.kinds import Topic


class ProducedRecord(NamedTuple):
    topic: Topic
    key: bytes | None
    value: bytes


class ConsumedRecord(NamedTuple):
    topic: Topic
    partition: int
    offset: int
    time: int  # when the log took it
    value: bytes


class Log(Protocol):
    async def append(self, messages: Sequence[ProducedRecord]) -> None:
        """Returns once all are durable. After Unavailable, some may be in the log."""

    async def read(self, topic: Topic, after: dict[int, int], limit: int) -> list[ConsumedRecord]:
        """Up to `limit` records past each partition's offset.

        An empty list means that there is none up to the spans' ends as they were before the call.
        Not every offset holds a record: Kafka's transactions and fillers use some up.
        """

    async def spans(self, topic: Topic) -> dict[int, range]:
        """By partition: from the first offset that is left, up to the next to be readable."""

    async def offsets_after(self, topic: Topic, time: int) -> dict[int, int]:
        """By partition: the first offset that was logged later than a time, or the span's stop."""

    async def retention(self) -> float:
        """How long the log keeps an event that no one has archived, in microseconds."""

    async def expire(self, archived: Mapping[Topic, Mapping[int, int]], before: int) -> None:
        """Deletes applied records logged before a time, through each last archived offset."""

    async def backlog(self) -> int:
        """How many records the feature service has yet to apply."""

    async def aclose(self) -> None: ...


async def read_all(log: Log, topic: Topic) -> AsyncIterator[ConsumedRecord]:
    """What the topic holds when this starts, and perhaps a little more."""
    ends, after = await log.spans(topic), dict[int, int]()
    while page := await log.read(topic, after, 5000):
        after |= {consumed.partition: consumed.offset for consumed in page}
        for consumed in page:
            yield consumed
        if all(not span or after.get(p, -1) + 1 >= span.stop for p, span in ends.items()):
            return
