"""Reads Parquet and GeoParquet."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import polars as pl
from pyarrow import parquet

from wherenext.datasets.readers.json_cells import as_json
from wherenext.datasets.readers.table import (
    BATCH_ROWS,
    LINE,
    PROBLEM,
    Row,
    Table,
    frame_of,
    open_file,
)


class Parquet(Table):
    @cached_property
    def _paths(self) -> dict[str, list[str]]:
        """The way down to each column, by its dotted name."""
        with open_file(self.path, "rb") as file:
            schema = pl.DataFrame(parquet.read_schema(file).empty_table()).schema
        return {".".join(path).strip(): path for path in _leaves(schema)}

    @property
    def columns(self) -> list[str]:
        return list(self._paths)

    def rows(self) -> Iterator[Row]:
        for frame in self.frames(self.columns):
            for row in frame.drop(PROBLEM).iter_rows(named=True):
                line, cells = row.pop(LINE), {k: v for k, v in row.items() if v is not None}
                yield Row(line, cells, cells)

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        paths, line = {column: self._paths[column] for column in columns}, 1
        with open_file(self.path, "rb") as file:
            outermost = list({path[0]: None for path in paths.values()})
            source = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            for batch in source.iter_batches(BATCH_ROWS, columns=outermost, use_threads=False):
                frame, size = pl.DataFrame(batch), batch.num_rows
                cells = {column: _as_text(_at(frame, path)) for column, path in paths.items()}
                yield frame_of(cells, range(line, line + size), [None] * size)
                line += size


def _leaves(fields: Any) -> Iterator[list[str]]:
    for name, dtype in fields.items():
        inner = _leaves(dtype.to_schema()) if isinstance(dtype, pl.Struct) else [[]]
        yield from ([name, *path] for path in inner)


def _at(frame: pl.DataFrame, path: list[str]) -> pl.Series:
    values = frame[path[0]]
    for name in path[1:]:
        values = values.struct.unnest()[name]
    return values


def _as_text(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype == pl.Binary:
        return _binary_as_text(values)
    if dtype in (pl.Date, pl.Datetime):
        # PostgreSQL writes "infinity" as a day that no calendar has.
        is_endless = values.dt.epoch("d").abs() > 2_000_000
        texts = values.set(is_endless, None).cast(pl.String)
        return texts.set(is_endless, "infinity")
    if dtype.is_nested() or dtype == pl.Duration:
        return pl.select(as_json(pl.lit(values.cast(_printable(dtype), strict=False)))).to_series()
    if dtype.is_float():  # a column of ids with a gap in it turns into floats
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String)


def _binary_as_text(values: pl.Series) -> pl.Series:
    """Some writers store text as bytes. Other bytes, such as a UUID or WKB, become hexadecimal."""
    try:
        texts = values.cast(pl.String)
        if not texts.str.contains(r"[\x00-\x08][^\x00]").any():
            return texts
    except pl.exceptions.ComputeError:
        pass
    return values.bin.encode("hex")


def _printable(dtype: Any) -> Any:
    """The type with text in place of bytes, which have no form in JSON."""
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_printable(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({name: _printable(each) for name, each in dtype.to_schema().items()})
    if isinstance(dtype, pl.Map):
        return pl.Map(_printable(dtype.key), _printable(dtype.value))
    return pl.String if dtype == pl.Binary else dtype
