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
from wherenext.storage.log import RECORD_FORMAT_VERSION, Logged, Message, Topic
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
class Contents:
    """Events and deletions are by user hash."""

    check_ins: dict[bytes, list[Event]] = field(default_factory=lambda: defaultdict(list))
    queries: dict[bytes, list[Event]] = field(default_factory=lambda: defaultdict(list))
    places: list[tuple[Place, int]] = field(default_factory=list)  # with the time received
    weather: list[WeatherObservation] = field(default_factory=list)
    deletions: dict[bytes, int] = field(default_factory=dict)
    crowds_left: dict[bytes, set[bytes]] = field(default_factory=lambda: defaultdict(set))
    served: list[ServedList] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)


def pack(
    name: str, key: bytes | None, items: list[Any], received: int, claimed: bool = False
) -> list[Message]:
    """Records that hold checked items in the list of that name."""
    record = Record(format_version=RECORD_FORMAT_VERSION, claimed=claimed)
    record.receive_time.FromMicroseconds(received)
    getattr(record, name).extend(items)
    value = record.SerializeToString()
    if len(value) <= _RECORD_BYTES or len(items) == 1:
        return [Message(TOPIC_OF[name], key, value)] if items else []
    halves = items[: len(items) // 2], items[len(items) // 2 :]
    return [message for half in halves for message in pack(name, key, half, received, claimed)]


def unpack(batch: Iterable[Logged]) -> Contents:
    contents = Contents()
    for logged in batch:
        try:
            record, received = _decode(logged)
        except InvalidInput as error:
            contents.dead_letters.append(_dead_letter(logged, str(error), logged.value))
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
                _collect(contents, descriptor.name, accepted, received, record.claimed)
        if refused:
            rest = Record(receive_time=clock.timestamp(received), **refused)  # type: ignore[arg-type]
            rest.claimed = record.claimed
            letter = _dead_letter(logged, "; ".join(reasons[:20]), rest.SerializeToString())
            contents.dead_letters.append(letter)
    return contents


def _decode(logged: Logged) -> tuple[Record, int]:
    try:
        record = Record.FromString(logged.value)
    except DecodeError:
        raise InvalidInput("the value is not a wherenext.v1.Record") from None
    if record.format_version > RECORD_FORMAT_VERSION:
        raise InvalidInput(f"format_version {record.format_version} is newer than this release")
    lists = [descriptor.name for descriptor, _ in record.ListFields() if descriptor.name in CHECKS]
    if not lists:
        raise InvalidInput("the value is empty, or is not a wherenext.v1.Record")
    for name in lists:
        if TOPIC_OF[name] != logged.topic:
            raise InvalidInput(f"{name} belong on the {TOPIC_OF[name]} topic")
    if not record.HasField("receive_time"):
        return record, logged.time
    check_past_time("receive_time", record.receive_time, logged.time)
    return record, clock.micros(record.receive_time)


def _collect(contents: Contents, name: str, items: list[Any], received: int, claimed: bool) -> None:
    match name:
        case "check_ins" | "queries":
            mark = unverified.MARK if claimed else ""
            by_user, user_id, events = getattr(contents, name), None, []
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
            contents.places += ((place, received) for place in items)
        case "weather":
            contents.weather += items
        case "deletions" | "erasures":
            for item in items:
                user, is_erasure = item.user_hash, name == "erasures"
                through = clock.micros(item.through_time) if is_erasure else received
                contents.deletions[user] = max(through, contents.deletions.get(user, 0))
                contents.crowds_left[user].update(item.crowd_keys if is_erasure else ())
        case "served":
            contents.served += items


def _dead_letter(logged: Logged, reason: str, value: bytes) -> DeadLetter:
    return DeadLetter(
        format_version=RECORD_FORMAT_VERSION,
        reason=reason,
        topic=logged.topic,
        partition=logged.partition,
        offset=logged.offset,
        value=value[:_RECORD_BYTES],
        log_time=clock.timestamp(logged.time),
    )
