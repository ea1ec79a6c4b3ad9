"""The log's content in Parquet, kept beyond the log's own retention.

    FORMAT                                            the format version that was last written
    v1/TOPIC/PARTITION-LAST_OFFSET-NEWEST.parquet     NEWEST: when its last record was logged
    v1/gaps/TOPIC-PARTITION-FIRST-LAST                offsets that were gone before they were read

The names are the only record of progress, so a file and its checkpoint cannot disagree. Two
archivers at once may write an event twice, which changes nothing: events are a set.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import compute, parquet

from wherenext.common.formats import Format
from wherenext.domain.kinds import Topic
from wherenext.errors import InvalidInput
from wherenext.settings import Settings
from wherenext.storage.archive_tables import SCHEMAS, as_observation, as_place
from wherenext.storage.files import PARTIAL, Folder
from wherenext.v1.resources_pb2 import Place, WeatherObservation

# A migration takes a topic and the table of one file, as it is stored, and returns both.
ARCHIVE_FORMAT: Format[tuple[Topic, pa.Table]] = Format("the archive", migrations=())
_VERSION_KEY = b"format_version"  # in each file's metadata; a file without it is of version 1
_ROOT = "v1"  # the version of the files' names, which a migration does not change
# Where a file differs from its table in archive_tables.
_STORED_NAMES = {"kind": "is_query", "location": "detail", "clock_skew": "lead"}
_STORED_TYPES = {"is_query": pa.bool_(), "time": pa.timestamp("us", "UTC")}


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
            ARCHIVE_FORMAT.require_readable(int(self.folder.read("FORMAT")))

    def parts(self, topic: Topic) -> list[Part]:
        names = (name.rpartition("/")[2] for name in self.folder.names(f"{_ROOT}/{topic}"))
        stems = (name.removesuffix(".parquet") for name in names if name.endswith(".parquet"))
        return [Part(topic, *map(int, stem.split("-"))) for stem in stems]

    def offsets(self, topic: Topic) -> dict[int, int]:
        """The last one archived, by partition."""
        return {part.partition: part.last_offset for part in self.parts(topic)}

    def write(self, part: Part, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        parquet.write_table(_as_stored(table), sink, compression="zstd")
        self.folder.write(part.name, sink.getvalue().to_pybytes())

    def read(self, part: Part, columns: Sequence[str] | None = None) -> pa.Table:
        """With the columns of `archive_tables.SCHEMAS`, or with those named."""
        schema = SCHEMAS[part.topic]
        schema = pa.schema(map(schema.field, columns or schema.names))
        file = parquet.ParquetFile(pa.BufferReader(self.folder.read(part.name)))
        version = int((file.schema_arrow.metadata or {}).get(_VERSION_KEY, 1))
        if version == ARCHIVE_FORMAT.version:
            table = file.read([_STORED_NAMES.get(name, name) for name in schema.names])
        else:
            _, table = ARCHIVE_FORMAT.upgrade((part.topic, file.read()), version)
        return _from_stored(table, schema)

    def rows(self, topic: Topic, user_hash: bytes | None = None) -> Iterator[dict[str, Any]]:
        for table in map(self.read, self.parts(topic)):
            if user_hash is not None:
                table = table.filter(
                    compute.field("user_hash") == pa.scalar(user_hash, pa.binary(16))
                )
            yield from table.to_pylist()

    def deletions(self) -> dict[bytes, int]:
        return {
            r["user_hash"]: r["time"]
            for r in sorted(self.rows(Topic.DELETIONS), key=lambda r: r["time"])
        }

    def places(self) -> list[Place]:
        return list(map(as_place, self.rows(Topic.PLACES)))

    def weather(self) -> list[WeatherObservation]:
        return list(map(as_observation, self.rows(Topic.WEATHER)))

    def note_gap(self, topic: Topic, partition: int, first: int, last: int) -> None:
        self.folder.write(f"{_ROOT}/gaps/{topic}-{partition}-{first}-{last}", b"")

    def gaps(self) -> list[Gap]:
        names = (name.rpartition("/")[2] for name in self.folder.names(f"{_ROOT}/gaps"))
        fields = (name.split("-") for name in names if not name.endswith(PARTIAL))
        return [Gap(topic, *map(int, numbers)) for topic, *numbers in fields]

    def begin(self) -> None:
        self.folder.write("FORMAT", b"%d" % ARCHIVE_FORMAT.version)

    def sweep(self) -> None:
        """Removes what killed writers left. A writer that is alive fails, and tries again later."""
        for name in self.folder.names(_ROOT):
            if name.endswith(PARTIAL):
                self.folder.delete(name)


def open_archive(settings: Settings) -> Archive:
    """The archive of the settings' log. Its offsets would be wrong for any other log."""
    if settings.backend == "stack" and not settings.archive_url and settings.log_file.exists():
        raise InvalidInput(
            f"the archive in {settings.home} is embedded mode's, and the settings name Kafka: "
            "set WHERENEXT_ARCHIVE_URL, or pass another --home"
        )
    return Archive(settings.archive)


def _as_stored(table: pa.Table) -> pa.Table:
    names = [_STORED_NAMES.get(name, name) for name in table.column_names]
    fields = [
        (name, _STORED_TYPES.get(name, kind))
        for name, kind in zip(names, table.schema.types, strict=True)
    ]
    metadata = {_VERSION_KEY: str(ARCHIVE_FORMAT.version)}
    return table.rename_columns(names).cast(pa.schema(fields, metadata))


def _from_stored(table: pa.Table, schema: pa.Schema) -> pa.Table:
    stored_names = [_STORED_NAMES.get(name, name) for name in schema.names]
    return table.select(stored_names).rename_columns(schema.names).cast(schema)
