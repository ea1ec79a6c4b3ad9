"""The log's content in Parquet, kept beyond the log's own retention.

    v1/TOPIC/PARTITION-LAST_OFFSET-NEWEST.parquet     NEWEST: when its last record was logged
    v1/gaps/TOPIC-PARTITION-FIRST-LAST                offsets that were gone before they were read

The names are the only record of progress, so a file and its checkpoint cannot disagree. Two
archivers at once may write an event twice, which changes nothing: events are a set.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import compute, parquet

from wherenext.common import clock
from wherenext.domain.window import Event
from wherenext.errors import require_format
from wherenext.storage.files import PARTIAL, Folder
from wherenext.storage.log import Topic
from wherenext.storage.records import DecodedBatch
from wherenext.v1.resources_pb2 import Location, Place, WeatherObservation

FORMAT_VERSION = 1
_ROOT = f"v{FORMAT_VERSION}"
_USER, _TIME = ("user_hash", pa.binary(16)), ("time", pa.timestamp("us", "UTC"))
_POSITION = ("latitude", pa.float64()), ("longitude", pa.float64())
_TEXT, _FLAG = pa.string(), pa.bool_()
EVENT_COLUMNS = ("time", "subject", "event_id", "detail", "lead")  # window.Event's fields
SCHEMAS = {
    Topic.EVENTS: pa.schema(
        # After `is_query` come the fields of window.Event.
        [
            _USER,
            ("is_query", _FLAG),
            _TIME,
            ("subject", _TEXT),
            ("event_id", _TEXT),
            ("detail", pa.binary()),
            ("lead", pa.int64()),
        ]
    ),
    Topic.PLACES: pa.schema(
        [
            _TIME,
            ("place_id", _TEXT),
            ("name", _TEXT),
            ("category", _TEXT),
            *_POSITION,
            ("private", _FLAG),
            ("hidden", _FLAG),
        ]
    ),
    Topic.WEATHER: pa.schema([_TIME, *_POSITION, ("condition", _TEXT)]),
    Topic.DELETIONS: pa.schema([_USER, _TIME]),
    Topic.SERVED: pa.schema(
        [_USER, _TIME, ("is_query", _FLAG), ("version", _TEXT), ("items", pa.list_(_TEXT))]
    ),
}


class Part(NamedTuple):
    topic: Topic
    partition: int
    last_offset: int
    newest: int

    @property
    def name(self) -> str:
        return f"{_ROOT}/{self.topic}/{self.partition}-{self.last_offset:015}-{self.newest}.parquet"


class Gap(NamedTuple):
    topic: str
    partition: int
    first: int
    last: int

    def __str__(self) -> str:
        return "{} partition {}, offsets {} to {}".format(*self)


class Archive:
    def __init__(self, url: str | Path) -> None:
        self.folder = Folder(url)
        with suppress(FileNotFoundError):
            require_format("the archive", int(self.folder.read("FORMAT")), FORMAT_VERSION)

    def parts(self, topic: Topic) -> list[Part]:
        names = (name.rpartition("/")[2] for name in self.folder.names(f"{_ROOT}/{topic}"))
        stems = (name.removesuffix(".parquet") for name in names if name.endswith(".parquet"))
        return [Part(topic, *map(int, stem.split("-"))) for stem in stems]

    def offsets(self, topic: Topic) -> dict[int, int]:
        """The last one archived, by partition."""
        return {part.partition: part.last_offset for part in self.parts(topic)}

    def write(self, part: Part, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        parquet.write_table(table.cast(SCHEMAS[part.topic]), sink, compression="zstd")
        self.folder.write(part.name, sink.getvalue().to_pybytes())

    def read(self, part: Part, columns: Sequence[str] | None = None) -> pa.Table:
        """With times as microseconds."""
        table = parquet.ParquetFile(pa.BufferReader(self.folder.read(part.name))).read(columns)
        return table.set_column(
            table.schema.get_field_index("time"), "time", table["time"].cast(pa.int64())
        )

    def rows(self, topic: Topic, user_hash: bytes | None = None) -> Iterator[dict[str, Any]]:
        for table in map(self.read, self.parts(topic)):
            if user_hash is not None:
                table = table.filter(compute.field("user_hash") == pa.scalar(user_hash, _USER[1]))
            yield from table.to_pylist()

    def deletions(self) -> dict[bytes, int]:
        return {
            r["user_hash"]: r["time"]
            for r in sorted(self.rows(Topic.DELETIONS), key=lambda r: r["time"])
        }

    def places(self) -> list[Place]:
        return list(map(_as_place, self.rows(Topic.PLACES)))

    def weather(self) -> list[WeatherObservation]:
        return list(map(_as_observation, self.rows(Topic.WEATHER)))

    def note_gap(self, topic: Topic, partition: int, first: int, last: int) -> None:
        self.folder.write(f"{_ROOT}/gaps/{topic}-{partition}-{first}-{last}", b"")

    def gaps(self) -> list[Gap]:
        names = (name.rpartition("/")[2] for name in self.folder.names(f"{_ROOT}/gaps"))
        fields = (name.split("-") for name in names if not name.endswith(PARTIAL))
        return [Gap(topic, *map(int, numbers)) for topic, *numbers in fields]

    def begin(self) -> None:
        self.folder.write("FORMAT", b"%d" % FORMAT_VERSION)

    def sweep(self) -> None:
        """Removes what killed writers left. A writer that is alive fails, and tries again later."""
        for name in self.folder.names(_ROOT):
            if name.endswith(PARTIAL):
                self.folder.delete(name)


def as_table(topic: Topic, batch: DecodedBatch) -> pa.Table:
    schema = SCHEMAS[topic]
    columns = list(zip(*_as_rows(topic, batch), strict=True)) or [()] * len(schema)
    return pa.table(
        [pa.array(c, field.type) for c, field in zip(columns, schema, strict=True)], schema=schema
    )


def _as_rows(topic: Topic, batch: DecodedBatch) -> Iterable[tuple[Any, ...]]:
    match topic:
        case Topic.EVENTS:
            for is_query, by_user in enumerate((batch.check_ins, batch.queries)):
                for user, events in by_user.items():
                    yield from ((user, bool(is_query), *event) for event in events)
        case Topic.PLACES:
            for place, received in batch.places:
                time = (
                    clock.micros(place.update_time) if place.HasField("update_time") else received
                )
                flags = (
                    getattr(place, f) if place.HasField(f) else None for f in ("private", "hidden")
                )
                yield time, place.place_id, place.name, place.category, *_degrees(place), *flags
        case Topic.WEATHER:
            for seen in batch.weather:
                yield clock.micros(seen.event_time), *_degrees(seen), seen.condition
        case Topic.DELETIONS:
            yield from batch.deletions.items()
        case Topic.SERVED:
            for shown in batch.served:
                time = clock.micros(shown.serve_time)
                yield shown.user_hash, time, shown.is_query, shown.version, list(shown.items)


def as_batch(topic: Topic, table: pa.Table) -> DecodedBatch:
    """The reverse of `as_table`, for the feature service's topics."""
    batch = DecodedBatch()
    for row in table.to_pylist():
        match topic:
            case Topic.EVENTS:
                by_user = batch.queries if row.pop("is_query") else batch.check_ins
                by_user[row["user_hash"]].append(Event(*(row[name] for name in EVENT_COLUMNS)))
            case Topic.PLACES:
                batch.places.append((_as_place(row), 0))
            case Topic.WEATHER:
                batch.weather.append(_as_observation(row))
            case Topic.DELETIONS:
                user = row["user_hash"]
                batch.deletions[user] = max(row["time"], batch.deletions.get(user, 0))
    return batch


def _as_place(row: dict[str, Any]) -> Place:
    return Place(update_time=clock.timestamp(row.pop("time")), location=_pop_location(row), **row)


def _as_observation(row: dict[str, Any]) -> WeatherObservation:
    time = clock.timestamp(row.pop("time"))
    return WeatherObservation(event_time=time, location=_pop_location(row), **row)


def _degrees(item: Place | WeatherObservation) -> tuple[float | None, float | None]:
    location = item.location
    return (location.latitude, location.longitude) if item.HasField("location") else (None, None)


def _pop_location(row: dict[str, Any]) -> Location | None:
    latitude, longitude = row.pop("latitude"), row.pop("longitude")
    return None if latitude is None else Location(latitude=latitude, longitude=longitude)
