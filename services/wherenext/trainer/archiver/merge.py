"""Merges the archive's parts into a few segments, in which each row stands once.

A topic's segments cover separate spans of time, so a new row meets its copies in just one of them.
New files are written before the old ones go, so runs may overlap or be killed.
"""

import secrets
from collections.abc import Container, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyarrow import compute

from wherenext.common.arrays import Bools, Ints
from wherenext.domain.kinds import Topic
from wherenext.domain.place_fields import PLACE_COLUMNS
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import File, Segment
from wherenext.storage.archive_tables import SCHEMAS

ROWS_PER_SEGMENT = 250_000
_ROWS_AT_ONCE = 1_000_000
_NOT_IDENTITY = ("clock_skew", "items")  # copies differ in the first, and Arrow cannot group lists


def merge(archive: Archive, topic: Topic) -> None:
    latest = set(archive.latest_parts(topic).values())
    for files, table in _unmerged(archive, topic):
        add_rows(archive, topic, table, apart_from=files)
        for file, rows in files.items():
            if file not in latest:
                archive.folder.delete(file.name)
            elif rows:
                archive.write(file, SCHEMAS[topic].empty_table())


def add_rows(
    archive: Archive, topic: Topic, table: pa.Table, apart_from: Container[File] = ()
) -> None:
    """Puts each row into the segment of its time."""
    segments = [each for each in _segments(archive, topic)[0] if each not in apart_from]
    firsts = np.array([segment.first for segment in segments[1:]], np.int64)
    numbers = firsts.searchsorted(_times(topic, table), "right")
    for number in np.unique(numbers).tolist():
        held = archive.read(segments[number]) if segments else None
        rows = pa.concat_tables([table.filter(numbers == number), *([held] if held else [])])
        _write_segments(
            archive, topic, _place_updates(rows) if topic == Topic.PLACES else _distinct(rows)
        )
        if held is not None:
            archive.folder.delete(segments[number].name)


def _segments(archive: Archive, topic: Topic) -> tuple[list[Segment], list[File]]:
    """Those with separate spans, in order; and the other files, which are yet to be merged."""
    files, segments = archive.files(topic), list[Segment]()
    for segment in sorted(f for f in files if isinstance(f, Segment) and f not in archive.damaged):
        if not segments or segment.first > segments[-1].last:
            segments.append(segment)
    return segments, [file for file in files if file not in segments]


def _unmerged(archive: Archive, topic: Topic) -> Iterator[tuple[dict[File, int], pa.Table]]:
    """A few files at a time, each with its number of rows, and then all those rows."""
    tables: dict[File, pa.Table] = {}
    files = _segments(archive, topic)[1]
    for file in files:
        if (table := archive.read(file)) is not None:
            tables[file] = table
        if tables and (file is files[-1] or sum(map(len, tables.values())) >= _ROWS_AT_ONCE):
            yield {f: len(rows) for f, rows in tables.items()}, pa.concat_tables(tables.values())
            tables = {}


def _times(topic: Topic, table: pa.Table) -> Ints:
    """A place's updates must meet whatever their times, so all places share one segment."""
    return np.zeros(len(table), np.int64) if topic == Topic.PLACES else table["time"].to_numpy()


def _write_segments(archive: Archive, topic: Topic, table: pa.Table) -> None:
    times = _times(topic, table)  # ascending
    count = -(-len(table) // ROWS_PER_SEGMENT)
    cuts = times.searchsorted(times[np.arange(count) * len(table) // count])
    for start, stop in pairwise(sorted({*cuts.tolist(), len(table)})):
        segment = Segment(topic, int(times[start]), int(times[stop - 1]), secrets.token_hex(4))
        archive.write(segment, table.slice(start, stop - start))


def _distinct(table: pa.Table) -> pa.Table:
    """Oldest first. Of an event's copies it keeps the one received first, as a window does."""
    skew = [("clock_skew", "descending")] if "clock_skew" in table.column_names else []
    table = table.sort_by([("time", "ascending"), *skew])
    identity = [name for name in table.column_names if name not in _NOT_IDENTITY]
    numbered = table.select(identity).append_column("row", pa.array(np.arange(len(table))))
    return table.take(np.sort(numbered.group_by(identity).aggregate([("row", "min")])["row_min"]))


def _place_updates(table: pa.Table) -> pa.Table:
    """Of a run of equal updates, the first says since when it held, and the last until when."""
    shape = np.zeros(len(table), np.int64)  # which fields each gives
    for name, kind in PLACE_COLUMNS.items():
        given = compute.not_equal(table[name], "") if kind is str else table[name].is_valid()
        shape = 2 * shape + given.to_numpy()
    order = [(name, "ascending") for name in ("place_id", "undated", "shape", "time")]
    table = _distinct(table.append_column("shape", pa.array(shape))).sort_by(order)
    repeats = _equals_the_row_before(table.drop_columns("time"))
    kept = table.filter(~(repeats & np.append(repeats[1:], False))).drop_columns("shape")
    return kept.sort_by([("place_id", "ascending"), ("time", "ascending")])


def _equals_the_row_before(table: pa.Table) -> Bools:
    equal = np.arange(len(table)) > 0
    for column in table.columns:
        one, before = column[1:], column[:-1]
        both_null = compute.and_(one.is_null(), before.is_null())
        equal[1:] &= compute.coalesce(compute.equal(one, before), both_null).to_numpy()
    return equal
