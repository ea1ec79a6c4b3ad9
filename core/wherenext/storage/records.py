"""Packs items into the log's records, and unpacks and checks them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import DecodeError

from wherenext.common import clock
from wherenext.domain import unverified
from wherenext.domain.validation import CHECKS, check_past_time
from wherenext.domain.window import Event, user_hash
from wherenext.errors import InvalidInput
from wherenext.storage.log import RECORD_FORMAT_VERSION, ConsumedRecord, ProducedRecord, Topic
from wherenext.v1.records_pb2 import DeadLetter, Record, ServedList
from wherenext.v1.resources_pb2 import Place, WeatherObservation

# Each list of a Record has one topic, whose retention suits it.
TOPIC_OF = {
    "check_ins": Topic.EVENTS,
    "queries": Topic.EVENTS,
    "places": Topic.PLACES,
    "weather": Topic.WEATHER,
    "deletions": Topic.DELETIONS,
    "erasures": Topic.EVENTS,
    "served": Topic.SERVED,
}
_RECORD_BYTES = 900_000  # leaves room under Kafka's default limit of 1 MB


@dataclass
class DecodedBatch:
    """Events and deletions are by user hash."""

    check_ins: dict[bytes, list[Event]] = field(default_factory=lambda: defaultdict(list))
    queries: dict[bytes, list[Event]] = field(default_factory=lambda: defaultdict(list))
    places: list[tuple[Place, int]] = field(default_factory=list)  # with the time received
    weather: list[WeatherObservation] = field(default_factory=list)
    deletions: dict[bytes, int] = field(default_factory=dict)
    counts_left: dict[bytes, set[bytes]] = field(default_factory=lambda: defaultdict(set))
    served: list[ServedList] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)


def pack(
    name: str, key: bytes | None, items: list[Any], received: int, claimed: bool = False
) -> list[ProducedRecord]:
    """Records that hold checked items in the list of that name."""
    record = Record(format_version=RECORD_FORMAT_VERSION, claimed=claimed)
    record.receive_time.FromMicroseconds(received)
    getattr(record, name).extend(items)
    value = record.SerializeToString()
    if len(value) <= _RECORD_BYTES or len(items) == 1:
        return [ProducedRecord(TOPIC_OF[name], key, value)] if items else []
    halves = items[: len(items) // 2], items[len(items) // 2 :]
    return [message for half in halves for message in pack(name, key, half, received, claimed)]


def unpack(records: Iterable[ConsumedRecord]) -> DecodedBatch:
    batch = DecodedBatch()
    for consumed in records:
        try:
            record, received = _decode(consumed)
        except InvalidInput as error:
            batch.dead_letters.append(_dead_letter(consumed, str(error), consumed.value))
            continue
        refused: dict[str, list[Any]] = defaultdict(list)
        reasons = []
        for descriptor, items in record.ListFields():
            if check := CHECKS.get(descriptor.name):
                accepted = []
                for index, item in enumerate(items):
                    try:
                        check(item, received)
                        accepted.append(item)
                    except InvalidInput as error:
                        refused[descriptor.name].append(item)
                        reasons.append(f"{descriptor.name}[{index}]: {error}")
                _collect(batch, descriptor.name, accepted, received, record.claimed)
        if refused:
            rest = Record(receive_time=clock.timestamp(received), **refused)  # type: ignore[arg-type]
            rest.claimed = record.claimed
            letter = _dead_letter(consumed, "; ".join(reasons[:20]), rest.SerializeToString())
            batch.dead_letters.append(letter)
    return batch


def _decode(consumed: ConsumedRecord) -> tuple[Record, int]:
    try:
        record = Record.FromString(consumed.value)
    except DecodeError:
        raise InvalidInput("the value is not a wherenext.v1.Record") from None
    if record.format_version > RECORD_FORMAT_VERSION:
        raise InvalidInput(f"format_version {record.format_version} is newer than this release")
    lists = [descriptor.name for descriptor, _ in record.ListFields() if descriptor.name in CHECKS]
    if not lists:
        raise InvalidInput("the value is empty, or is not a wherenext.v1.Record")
    for name in lists:
        if TOPIC_OF[name] != consumed.topic:
            raise InvalidInput(f"{name} belong on the {TOPIC_OF[name]} topic")
    if not record.HasField("receive_time"):
        return record, consumed.time
    check_past_time("receive_time", record.receive_time, consumed.time)
    return record, clock.micros(record.receive_time)


def _collect(
    batch: DecodedBatch, name: str, items: list[Any], received: int, claimed: bool
) -> None:
    match name:
        case "check_ins" | "queries":
            mark = unverified.UNVERIFIED_MARK if claimed else ""
            by_user, user_id, events = getattr(batch, name), None, []
            for item in items:
                if item.user_id != user_id:
                    user_id = item.user_id
                    events = by_user[user_hash(user_id)]
                events.append(
                    Event.of_check_in(item, received, mark)
                    if name == "check_ins"
                    else Event.of_query(item, received)
                )
        case "places":
            batch.places += ((place, received) for place in items)
        case "weather":
            batch.weather += items
        case "deletions" | "erasures":
            for item in items:
                user, is_erasure = item.user_hash, name == "erasures"
                through = clock.micros(item.through_time) if is_erasure else received
                batch.deletions[user] = max(through, batch.deletions.get(user, 0))
                batch.counts_left[user].update(item.crowd_keys if is_erasure else ())
        case "served":
            batch.served += items


def _dead_letter(consumed: ConsumedRecord, reason: str, value: bytes) -> DeadLetter:
    return DeadLetter(
        format_version=RECORD_FORMAT_VERSION,
        reason=reason,
        topic=consumed.topic,
        partition=consumed.partition,
        offset=consumed.offset,
        value=value[:_RECORD_BYTES],
        log_time=clock.timestamp(consumed.time),
    )
