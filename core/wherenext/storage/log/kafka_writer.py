"""Sends records, and waits for the brokers without a thread for each caller."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaTimeoutError

from wherenext.settings import Settings
from wherenext.storage.log.kafka_client import open_client
from wherenext.storage.log.kafka_config import REQUEST_MS, WAIT_SECONDS

# A topic's name, a value, a key, and a partition or None to let the key choose.
Outgoing = tuple[str, bytes | None, bytes | None, int | None]


def open_producer(settings: Settings) -> Any:
    return open_client(
        KafkaProducer,
        settings,
        acks="all",
        # A new cluster gives our producer id to someone else too, and then acknowledges and drops
        # batches that it takes for repeats. A real repeat does no harm.
        enable_idempotence=False,
        max_in_flight_requests_per_connection=1,  # one batch a partition, so retries keep order
        allow_auto_create_topics=False,
        batch_size=256 * 1024,
        request_timeout_ms=REQUEST_MS,
        delivery_timeout_ms=WAIT_SECONDS * 1000,
        max_block_ms=0,  # `send` runs on the event loop
        metrics_enabled=False,
    )


def learn_partitions(producer: Any, names: Iterable[str]) -> None:
    """`send` fails for a topic whose partitions the producer does not know."""
    deadline = time.monotonic() + WAIT_SECONDS
    while names := [name for name in names if not _knows(producer, name)]:
        if time.monotonic() > deadline:
            raise KafkaTimeoutError
        time.sleep(0.01)


def _knows(producer: Any, name: str) -> bool:
    try:
        return bool(producer.partitions_for(name))
    except KafkaTimeoutError:
        return False


async def send_all(producer: Any, messages: Sequence[Outgoing]) -> None:
    """Returns when all are acknowledged, and raises at the first that fails."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[Exception | None] = loop.create_future()
    unacknowledged = set(range(len(messages)))

    def settle(error: Exception | None) -> None:
        if not outcome.done():
            outcome.set_result(error)

    def acknowledged(index: int, _: object) -> None:  # on the producer's thread
        unacknowledged.discard(index)
        if not unacknowledged:
            loop.call_soon_threadsafe(settle, None)

    for index, (name, value, key, partition) in enumerate(messages):
        sent = producer.send(name, value, key, partition=partition)
        sent.add_callback(acknowledged, index)
        sent.add_errback(loop.call_soon_threadsafe, settle)
    async with asyncio.timeout(WAIT_SECONDS + 1):
        error = await outcome
    if error:
        raise error
