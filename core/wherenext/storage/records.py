"""Packs items into the log's records, and unpacks and checks them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import DecodeError

from wherenext.common import clock
from wherenext.common.formats import Format
from wherenext.domain import kinds
from wherenext.domain.codec import state_zeros
from wherenext.domain.kinds import EVENT_KINDS, KINDS, EventKind, ItemKind, Topic
from wherenext.domain.phrases import Ban
from wherenext.domain.text import fold
from wherenext.domain.validation import check_past_time
from wherenext.domain.window import NO_CUTOFF, Cutoff, Event, user_hash
from wherenext.errors import InvalidInput
from wherenext.storage.log import ConsumedRecord, ProducedRecord
from wherenext.v1.records_pb2 import DeadLetter, Record, ServedList
from wherenext.v1.resources_pb2 import Place, WeatherObservation


def _with_whole_locations(record: Record) -> Record:
    for item in (*record.queries, *record.places, *record.weather):
        state_zeros(item, "location")
    for query in record.queries:
        state_zeros(query.route, "destination")
    return record


RECORD_FORMAT = Format("a record", migrations=(_with_whole_locations,))
DEAD_LETTER_FORMAT: Format[DeadLetter] = Format("a dead letter", migrations=())
_RECORD_BYTES = 900_000  # leaves room under Kafka's default limit of 1 MB


@dataclass
class DecodedBatch:
    """What some records hold, checked. Users are named by their hashes."""

    events: dict[EventKind, dict[bytes, list[Event]]] = field(
        default_factory=lambda: {kind: defaultdict(list) for kind in EVENT_KINDS}
    )
    places: list[tuple[Place, int]] = field(default_factory=list)  # with the time received
    weather: list[WeatherObservation] = field(default_factory=list)
    deletions: dict[bytes, Cutoff] = field(default_factory=dict)  # by user
    place_deletions: dict[str, int] = field(default_factory=dict)  # each place's latest
    bans: dict[str, Ban] = field(default_factory=dict)  # by folded text
    # For each user, the keys of the places and phrases that must stop counting them.
    counts_left: dict[bytes, set[bytes]] = field(default_factory=lambda: defaultdict(set))
    served: list[ServedList] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)

    def add_deletion(self, user: bytes, cutoff: Cutoff) -> None:
        self.deletions[user] = cutoff.joined(self.deletions.get(user, NO_CUTOFF))

    def add_place_deletion(self, place_id: str, time: int) -> None:
        self.place_deletions[place_id] = max(time, self.place_deletions.get(place_id, 0))

    def add_ban(self, folded: str, ban: Ban) -> None:
        self.bans[folded] = max(ban, self.bans.get(folded, ban))

    def add_removals(self, other: "DecodedBatch") -> None:
        """Its deletions and bans."""
        for user, cutoff in other.deletions.items():
            self.add_deletion(user, cutoff)
        for place_id, time in other.place_deletions.items():
            self.add_place_deletion(place_id, time)
        for folded, ban in other.bans.items():
            self.add_ban(folded, ban)


def pack(
    kind: ItemKind, key: bytes | None, items: list[Any], received: int, is_unverified: bool = False
) -> list[ProducedRecord]:
    """As few records as will hold the items, which must have been checked."""
    record = Record(format_version=RECORD_FORMAT.version, claimed=is_unverified)
    record.receive_time.FromMicroseconds(received)
    getattr(record, kind.name).extend(items)
    value = record.SerializeToString()
    if len(value) <= _RECORD_BYTES or len(items) == 1:
        return [ProducedRecord(kind.topic, key, value)] if items else []
    halves = items[: len(items) // 2], items[len(items) // 2 :]
    return [each for half in halves for each in pack(kind, key, half, received, is_unverified)]


def parse_record(value: bytes) -> Record:
    try:
        record = Record.FromString(value)
    except DecodeError:
        raise InvalidInput("the value is not a wherenext.v1.Record") from None
    version = record.format_version or 1  # a producer may leave it unset
    if version > RECORD_FORMAT.version:
        raise InvalidInput(f"format_version {version} is newer than this release")
    return RECORD_FORMAT.upgrade(record, version)


def lists_of(record: Record) -> list[tuple[ItemKind, Any]]:
    """Each list that is not empty, with its kind."""
    return [(KINDS[each.name], items) for each, items in record.ListFields() if each.name in KINDS]


def unpack(records: Iterable[ConsumedRecord]) -> DecodedBatch:
    """Whatever fails a check becomes a dead letter, and the rest of its record is kept."""
    batch = DecodedBatch()
    for consumed in records:
        try:
            record = parse_record(consumed.value)
            lists, received = _checked_lists(record, consumed.topic), _received(record, consumed)
        except InvalidInput as error:
            batch.dead_letters.append(_dead_letter(consumed, str(error), consumed.value))
            continue
        refused: dict[str, Any] = defaultdict(list)
        reasons = []
        for kind, items in lists:
            accepted = []
            for index, item in enumerate(items):
                try:
                    kind.check(item, received)
                    accepted.append(item)
                except InvalidInput as error:
                    refused[kind.name].append(item)
                    reasons.append(f"{kind.name}[{index}]: {error}")
            # A sender's fast clock must not make the next updates of a place lose to its own.
            time = min(received, consumed.time + clock.SECOND) if kind is kinds.PLACES else received
            _add_items(batch, kind, accepted, time, is_unverified=record.claimed)
        if refused:
            rest = Record(format_version=RECORD_FORMAT.version, claimed=record.claimed, **refused)
            rest.receive_time.FromMicroseconds(received)
            letter = _dead_letter(consumed, "; ".join(reasons[:20]), rest.SerializeToString())
            batch.dead_letters.append(letter)
    return batch


def _checked_lists(record: Record, topic: Topic) -> list[tuple[ItemKind, Any]]:
    if not (lists := lists_of(record)):
        raise InvalidInput("the value is empty, or is not a wherenext.v1.Record")
    for kind, _ in lists:
        if kind.topic != topic:
            raise InvalidInput(f"{kind.name} belong on the {kind.topic} topic")
    return lists


def _received(record: Record, consumed: ConsumedRecord) -> int:
    if not record.HasField("receive_time"):
        return consumed.time
    check_past_time("receive_time", record.receive_time, consumed.time)
    return clock.micros(record.receive_time)


def _add_items(
    batch: DecodedBatch, kind: ItemKind, items: list[Any], received: int, is_unverified: bool
) -> None:
    match kind:
        case EventKind():
            user_id, events = None, []
            for item in items:
                if item.user_id != user_id:  # a record is usually one user's, so hash it once
                    user_id = item.user_id
                    events = batch.events[kind][user_hash(user_id)]
                event = kind.to_event(item, received)
                events.append(event.as_unverified() if is_unverified else event)
        case kinds.PLACES:
            batch.places += ((place, received) for place in items)
        case kinds.WEATHER:
            batch.weather += items
        case kinds.DELETIONS:
            for deletion in items:
                batch.add_deletion(deletion.user_hash, Cutoff(received))
        case kinds.DATE_CUTOFFS:
            for each in items:
                batch.add_deletion(each.user_hash, Cutoff(0, clock.micros(each.through_time)))
        case kinds.PLACE_DELETIONS:
            for deletion in items:
                batch.add_place_deletion(deletion.place_id, received)
        case kinds.BANS:
            for ban in items:
                batch.add_ban(fold(ban.text), Ban(received, not ban.lifted))
        case kinds.ERASURES:
            for erasure in items:
                batch.add_deletion(erasure.user_hash, Cutoff(clock.micros(erasure.through_time)))
                batch.counts_left[erasure.user_hash].update(erasure.crowd_keys)
        case kinds.SERVED:
            batch.served += items


def _dead_letter(consumed: ConsumedRecord, reason: str, value: bytes) -> DeadLetter:
    return DeadLetter(
        format_version=DEAD_LETTER_FORMAT.version,
        reason=reason,
        topic=consumed.topic,
        partition=consumed.partition,
        offset=consumed.offset,
        value=value[:_RECORD_BYTES],
        log_time=clock.timestamp(consumed.time),
    )


def parse_dead_letter(value: bytes) -> DeadLetter:
    letter = DeadLetter.FromString(value)
    return DEAD_LETTER_FORMAT.upgrade(letter, letter.format_version or 1)
