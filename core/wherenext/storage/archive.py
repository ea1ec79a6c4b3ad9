"""The log's content in Parquet. It outlives the log's retention, and the log itself."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute, parquet

from wherenext.common.formats import Format
from wherenext.domain.kinds import Topic
from wherenext.errors import Damaged, InvalidInput
from wherenext.settings import Settings
from wherenext.storage.archive_files import ROOT, File, Gap, Part, Segment, file_named, gap_named
from wherenext.storage.archive_tables import (
    IS_DELETION,
    SCHEMAS,
    as_batch,
    as_observation,
    as_place,
)
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.files import PARTIAL, Folder
from wherenext.v1.resources_pb2 import Place, WeatherObservation

_VERSION_KEY = b"format_version"  # in each file's metadata; a file without it is of version 1
# Where a file differs from its table in archive_tables.
_STORED_NAMES = {"location": "detail", "clock_skew": "lead"}
_STORED_TYPES = {"time": pa.timestamp("us", "UTC")}
_ADDED_IN_VERSION_2: dict[Topic, dict[str, Any]] = {
    Topic.PLACES: {
        **dict.fromkeys(("categories", "brand", "address", "other_names", "opening_hours"), ""),
        **{"prominence": None, "attributes": "", "merged_into": ""},
        **{"clear_fields": "", "undated": False},
    },
    Topic.DELETIONS: {"dropped_through": 0, "place_id": None, "phrase": None, "is_banned": None},
}
_ADDED_IN_VERSION_3: dict[Topic, dict[str, Any]] = {
    Topic.EVENTS: {"list_id": ""},
    Topic.DELETIONS: {"merged_into": None, "merged_since": None},
    Topic.SERVED: {"list_id": "", "surface": ""},
}


def _with_columns(
    added: dict[Topic, dict[str, Any]], stored: tuple[Topic, pa.Table]
) -> tuple[Topic, pa.Table]:
    topic, table = stored
    for name, value in added.get(topic, {}).items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return topic, table


def _with_any_kind(stored: tuple[Topic, pa.Table]) -> tuple[Topic, pa.Table]:
    topic, table = _with_columns(_ADDED_IN_VERSION_3, stored)
    names = ["kind" if name == "is_query" else name for name in table.column_names]
    return topic, table.rename_columns(names)


# A migration takes a topic and the table of one file, as it is stored, and returns both.
ARCHIVE_FORMAT = Format(
    "the archive", migrations=(partial(_with_columns, _ADDED_IN_VERSION_2), _with_any_kind)
)


class Archive:
    """A damaged file is passed over, so that it holds up nothing else. See `require_whole`."""

    def __init__(self, url: str | Path) -> None:
        self.folder = Folder(url)
        self.damaged: set[File] = set()  # those met so far
        with suppress(FileNotFoundError, ValueError):  # each file has its version too
            ARCHIVE_FORMAT.require_readable(int(self.folder.read("FORMAT")))

    def files(self, topic: Topic) -> list[File]:
        """Parts first, and then segments from the newest back."""
        named = (file_named(topic, name) for name in self.folder.names(f"{ROOT}/{topic}"))
        return sorted(
            filter(None, named), key=lambda f: (1, -f.last) if isinstance(f, Segment) else (0, 0)
        )

    def latest_parts(self, topic: Topic) -> dict[int, Part]:
        """By partition."""
        parts = sorted(file for file in self.files(topic) if isinstance(file, Part))
        return {part.partition: part for part in parts}

    def offsets(self, topic: Topic) -> dict[int, int]:
        """The last one archived, by partition."""
        return {number: part.last_offset for number, part in self.latest_parts(topic).items()}

    def write(self, file: File, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        parquet.write_table(_as_stored(table), sink, compression="zstd", write_page_checksum=True)
        self.folder.write(file.name, sink.getvalue().to_pybytes())

    def read(self, file: File, columns: Sequence[str] | None = None) -> pa.Table | None:
        """With the columns of `archive_tables.SCHEMAS`, or with those named.

        None if the file is damaged, or if another run has merged it meanwhile.
        """
        schema = SCHEMAS[file.topic]
        schema = pa.schema(map(schema.field, columns or schema.names))
        try:
            data = pa.BufferReader(self.folder.read(file.name))
            opened = parquet.ParquetFile(data, page_checksum_verification=True)
            version = int((opened.schema_arrow.metadata or {}).get(_VERSION_KEY, 1))
            if version == ARCHIVE_FORMAT.version:
                table = opened.read([_STORED_NAMES.get(name, name) for name in schema.names])
            else:
                _, table = ARCHIVE_FORMAT.upgrade((file.topic, opened.read()), version)
            return _from_stored(table, schema)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError):  # pyarrow's errors for bad bytes are of these kinds
            self.damaged.add(file)
            return None

    def tables(
        self,
        topic: Topic,
        columns: Sequence[str] | None = None,
        is_wanted: Callable[[File], bool] = bool,
    ) -> Iterator[tuple[File, pa.Table]]:
        """Every row at least once. It lists again at the end, since a merge may have moved some."""
        seen: set[File] = set()
        while unseen := [file for file in self.files(topic) if file not in seen]:
            seen.update(unseen)
            for file in filter(is_wanted, unseen):
                if table := self.read(file, columns):
                    yield file, table

    def rows(self, topic: Topic) -> Iterator[dict[str, Any]]:
        for _, table in self.tables(topic):
            yield from table.to_pylist()

    def of_users(self, topic: Topic, user_hashes: Collection[bytes]) -> Iterator[pa.Table]:
        users = pa.array(user_hashes, pa.binary(16))
        for _, table in self.tables(topic):
            yield table.filter(compute.is_in(table["user_hash"], users))

    def removals(self) -> DecodedBatch:
        """Every deletion, merge and ban."""
        batch = DecodedBatch()
        for _, table in self.tables(Topic.DELETIONS):
            batch.add_removals(as_batch(Topic.DELETIONS, table))
        for _, table in self.tables(Topic.EVENTS, ("user_hash", "kind", "time", "subject")):
            batch.add_removals(as_batch(Topic.EVENTS, table.filter(IS_DELETION)))
        batch.follow_merges(batch.deletions)
        return batch

    def places(self) -> list[Place]:
        return list(map(as_place, self.rows(Topic.PLACES)))

    def weather(self) -> list[WeatherObservation]:
        return list(map(as_observation, self.rows(Topic.WEATHER)))

    def require_whole(self, *topics: Topic) -> None:
        """Raises if a file of these topics, or of any by default, was found to be damaged."""
        names = sorted(file.name for file in self.damaged if file.topic in (topics or SCHEMAS))
        if names:
            raise Damaged(
                f"the archive has damaged files: {', '.join(names)}. Restore each from a backup, "
                "or delete it and so lose its rows"
            )

    def note_gap(self, gap: Gap) -> None:
        self.folder.write(gap.name, b"")

    def gaps(self) -> list[Gap]:
        return list(filter(None, map(gap_named, self.folder.names(f"{ROOT}/gaps"))))

    def begin(self) -> None:
        self.folder.write("FORMAT", b"%d" % ARCHIVE_FORMAT.version)

    def sweep(self) -> None:
        """Removes what killed writers left. A writer that is alive fails, and tries again later."""
        for name in self.folder.names(ROOT):
            if name.endswith(PARTIAL):
                self.folder.delete(name)


def open_archive(settings: Settings) -> Archive:
    """It follows one log at a time. A home's own archive must not be switched by mistake."""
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
