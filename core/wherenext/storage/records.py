"""Packs items into the log's records, and unpacks and checks them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from wherenext.common import clock
from wherenext.common.formats import Format, unchanged
from wherenext.domain import kinds
from wherenext.domain.codec import state_zeros
from wherenext.domain.cutoff import Cutoff, Merge
from wherenext.domain.events import Event
from wherenext.domain.kinds import KIND_OF_CODE, KINDS, EventKind, ItemKind, Topic
from wherenext.domain.phrases import Ban
from wherenext.domain.text import fold
from wherenext.domain.validation import check_past_time
from wherenext.domain.window import user_hash
from wherenext.errors import InvalidInput
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.log import ConsumedRecord, ProducedRecord
from wherenext.v1.records_pb2 import DeadLetter, Erasure, EventDeletion, Record


def _with_whole_locations(record: Record) -> Record:
    for item in (*record.queries, *record.places, *record.weather):
        state_zeros(item, "location")
    for query in record.queries:
        state_zeros(query.route, "destination")
    return record


RECORD_FORMAT = Format("a record", migrations=(_with_whole_locations, unchanged))
DEAD_LETTER_FORMAT: Format[DeadLetter] = Format("a dead letter", migrations=())
_RECORD_BYTES = 900_000  # leaves room under Kafka's default limit of 1 MB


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
        case kinds.EVENT_DELETIONS:
            _add_event_deletions(batch, items, received)
        case kinds.USER_MERGES:
            for each in items:
                merge = Merge(received, each.into_hash, each.since_micros)
                batch.add_deletion(each.user_hash, Cutoff.of_merge(merge))
        case kinds.PLACE_DELETIONS:
            for deletion in items:
                batch.add_place_deletion(deletion.place_id, received)
        case kinds.BANS:
            for ban in items:
                batch.add_ban(fold(ban.text), Ban(received, not ban.lifted))
        case kinds.ERASURES:
            for erasure in items:
                _add_erasure(batch, erasure, received)
        case kinds.SERVED:
            batch.served += items


def _add_event_deletions(batch: DecodedBatch, items: Iterable[EventDeletion], time: int) -> None:
    for each in items:
        deletions = [(selector, time) for selector in each.selectors]
        batch.add_event_deletions(KIND_OF_CODE[each.kind], each.user_hash, deletions)


def _add_erasure(batch: DecodedBatch, erasure: Erasure, received: int) -> None:
    user = erasure.user_hash
    batch.add_deletion(user, Cutoff(clock.micros(erasure.through_time)))
    batch.recounted[user].update(erasure.crowd_keys)
    _add_event_deletions(batch, erasure.deletions, received)
    for each in erasure.kept:
        event = Event._make(getattr(each, name) for name in Event._fields)
        batch.inherited[KIND_OF_CODE[each.kind]][user].events.append(event)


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
