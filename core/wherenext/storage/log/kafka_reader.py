"""Reads committed records from given offsets, outside any consumer group."""

import time
from typing import Any

from kafka import KafkaConsumer
from kafka.errors import KafkaTimeoutError

from wherenext.settings import Settings
from wherenext.storage.log.kafka_client import open_client
from wherenext.storage.log.kafka_config import REQUEST_MS, WAIT_SECONDS, is_filler

# Short, because a poll that finds only markers or aborted records still waits this long.
_POLL_MS = 20


def open_consumer(settings: Settings) -> Any:
    return open_client(
        KafkaConsumer,
        settings,
        isolation_level="read_committed",
        auto_offset_reset="none",  # if records expire meanwhile, the caller asks for spans again
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        fetch_max_wait_ms=_POLL_MS,
        request_timeout_ms=REQUEST_MS,
    )


def read_spans(consumer: Any, spans: dict[Any, range], limit: int) -> list[Any]:
    """Stops at the limit, or once every partition is read to its span's end."""

    def positions() -> dict[Any, int]:
        return {partition: consumer.position(partition, timeout_ms=0) for partition in spans}

    consumer.assign(list(spans))
    for partition, span in spans.items():
        consumer.seek(partition, span.start)  # keeps what was prefetched from that offset
    records: list[Any] = []
    reached, moved_at = positions(), time.monotonic()
    while len(records) < limit and any(reached[p] < span.stop for p, span in spans.items()):
        polled = consumer.poll(_POLL_MS, max_records=limit - len(records))
        records += (record for some in polled.values() for record in some if not is_filler(record))
        if reached != (latest := positions()):
            reached, moved_at = latest, time.monotonic()
        elif time.monotonic() > moved_at + WAIT_SECONDS:
            raise KafkaTimeoutError
    return records
