"""Each topic's items as a table, and back again. Times are microseconds."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from pyarrow import compute

from wherenext.common import clock
from wherenext.domain import place_fields
from wherenext.domain.cutoff import Cutoff, Merge
from wherenext.domain.events import Event
from wherenext.domain.kinds import KIND_OF_CODE, Topic
from wherenext.domain.phrases import Ban
from wherenext.domain.place_fields import PLACE_COLUMNS
from wherenext.domain.places import update_time
from wherenext.storage.batch import DecodedBatch
from wherenext.v1.resources_pb2 import Location, Place, WeatherObservation

_TYPES = {str: pa.string(), bool: pa.bool_(), float: pa.float64()}
_USER, _TIME = ("user_hash", pa.binary(16)), ("time", pa.int64())
_KIND = ("kind", pa.uint8())  # an EventKind's code
# Added to the kind in a row that is a deletion of events, whose subject is its selector in hex.
DELETION = 128
IS_DELETION = compute.field("kind") >= DELETION
SCHEMAS = {
    Topic.EVENTS: pa.schema(
        [
            _USER,
            _KIND,
            # The fields of window.Event.
            _TIME,
            ("subject", pa.string()),
            ("event_id", pa.string()),
            ("location", pa.binary()),
            ("clock_skew", pa.int64()),
            ("list_id", pa.string()),
        ]
    ),
    Topic.PLACES: pa.schema(
        [
            _TIME,
            ("place_id", pa.string()),
            *((name, _TYPES[kind]) for name, kind in PLACE_COLUMNS.items()),
            ("clear_fields", pa.string()),  # with spaces between
            ("undated", pa.bool_()),
        ]
    ),
    Topic.WEATHER: pa.schema(
        [_TIME, ("latitude", pa.float64()), ("longitude", pa.float64()), ("condition", pa.string())]
    ),
    # A row has either a user, a place or a phrase.
    Topic.DELETIONS: pa.schema(
        [
            _USER,
            _TIME,
            ("dropped_through", pa.int64()),
            ("place_id", pa.string()),
            ("phrase", pa.string()),
            ("is_banned", pa.bool_()),
            ("merged_into", pa.binary(16)),
            ("merged_since", pa.int64()),
        ]
    ),
    Topic.SERVED: pa.schema(
        [
            _USER,
            _TIME,
            _KIND,
            ("version", pa.string()),
            ("items", pa.list_(pa.string())),
            ("list_id", pa.string()),
            ("surface", pa.string()),
        ]
    ),
}


def as_table(topic: Topic, batch: DecodedBatch) -> pa.Table:
    schema = SCHEMAS[topic]
    columns = list(zip(*_as_rows(topic, batch), strict=True)) or [()] * len(schema)
    return pa.table(
        [pa.array(c, field.type) for c, field in zip(columns, schema, strict=True)], schema=schema
    )


def _as_rows(topic: Topic, batch: DecodedBatch) -> Iterable[tuple[Any, ...]]:
    match topic:
        case Topic.EVENTS:
            for kind, by_user in batch.events.items():
                for user, events in by_user.items():
                    yield from ((user, kind.code, *event) for event in events)
            for kind, of_users in batch.event_deletions.items():
                for user, deletions in of_users.items():
                    for selector, time in sorted(deletions):
                        yield user, kind.code + DELETION, *Event(time, selector.hex())
        case Topic.PLACES:
            for place, received in batch.places:
                given = *place_fields.to_row(place), " ".join(place.clear_fields), place.undated
                yield update_time(place, received), place.place_id, *given
        case Topic.WEATHER:
            for seen in batch.weather:
                at = seen.location
                yield clock.micros(seen.event_time), at.latitude, at.longitude, seen.condition
        case Topic.DELETIONS:
            for user, cutoff in batch.deletions.items():
                yield user, cutoff.deletion, cutoff.dropped_through, None, None, None, None, None
                for merge in cutoff.merges:
                    yield user, merge.time, 0, None, None, None, merge.into, merge.since
            for place_id, time in batch.place_deletions.items():
                yield None, time, None, place_id, None, None, None, None
            for folded, ban in batch.bans.items():
                yield None, ban.time, None, None, folded, ban.is_banned, None, None
        case Topic.SERVED:
            for shown in batch.served:
                time, code = clock.micros(shown.serve_time), int(shown.is_query)
                listed = shown.version, list(shown.items), shown.list_id, shown.surface
                yield shown.user_hash, time, code, *listed


def as_batch(topic: Topic, table: pa.Table) -> DecodedBatch:
    """The reverse of `as_table`, for the feature service's topics."""
    batch = DecodedBatch()
    for row in table.to_pylist():
        match topic:
            case Topic.EVENTS if row["kind"] >= DELETION:
                kind, selector = KIND_OF_CODE[row["kind"] - DELETION], bytes.fromhex(row["subject"])
                batch.add_event_deletions(kind, row["user_hash"], [(selector, row["time"])])
            case Topic.EVENTS:
                batch.events[KIND_OF_CODE[row["kind"]]][row["user_hash"]].append(as_event(row))
            case Topic.PLACES:
                batch.places.append((as_place(row), row["time"]))
            case Topic.WEATHER:
                batch.weather.append(as_observation(row))
            case Topic.DELETIONS if row["merged_into"]:
                merge = Merge(row["time"], row["merged_into"], row["merged_since"])
                batch.add_deletion(row["user_hash"], Cutoff.of_merge(merge))
            case Topic.DELETIONS if row["user_hash"]:
                batch.add_deletion(row["user_hash"], Cutoff(row["time"], row["dropped_through"]))
            case Topic.DELETIONS if row["place_id"]:
                batch.add_place_deletion(row["place_id"], row["time"])
            case Topic.DELETIONS:
                batch.add_ban(row["phrase"], Ban(row["time"], row["is_banned"]))
    return batch


def as_event(row: dict[str, Any]) -> Event:
    return Event._make(map(row.__getitem__, Event._fields))


def as_place(row: dict[str, Any]) -> Place:
    return place_fields.from_row(
        row,
        place_id=row["place_id"],
        update_time=clock.timestamp(row["time"]),
        clear_fields=row["clear_fields"].split(),
        undated=row["undated"],
    )


def as_observation(row: dict[str, Any]) -> WeatherObservation:
    return WeatherObservation(
        event_time=clock.timestamp(row["time"]),
        location=Location(latitude=row["latitude"], longitude=row["longitude"]),
        condition=row["condition"],
    )
