"""Reads Parquet and GeoParquet."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import polars as pl
import pyarrow as pa
from pyarrow import compute, parquet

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
            schema = parquet.read_schema(file)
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
                size, rows = batch.num_rows, batch.to_struct_array()
                cells = {c: _as_text(compute.struct_field(rows, path)) for c, path in paths.items()}
                yield frame_of(cells, range(line, line + size), [None] * size)
                line += size


def _leaves(fields: Iterable[pa.Field]) -> Iterator[list[str]]:
    for field in fields:
        inner = _leaves(field.type) if pa.types.is_struct(field.type) else [[]]
        yield from ([field.name, *path] for path in inner)


def _as_text(array: pa.Array) -> pl.Series:
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    array = array.cast(_for_polars(array.type))
    if pa.types.is_nested(array.type) and "binary" in str(array.type):  # polars has no JSON for it
        encode = json.JSONEncoder(default=lambda value: value.decode(errors="replace")).encode
        return pl.Series([encode(each) if each else None for each in array.to_pylist()])
    values = pl.Series(array)
    dtype = values.dtype
    if dtype == pl.Binary:
        return _binary_as_text(values)
    if dtype in (pl.Date, pl.Datetime):
        # PostgreSQL writes "infinity" as a day that no calendar has.
        is_endless = values.dt.epoch("d").abs() > 2_000_000
        texts = values.set(is_endless, None).cast(pl.String)
        return texts.set(is_endless, "infinity")
    if dtype.is_nested():
        return pl.select(as_json(pl.lit(values))).to_series()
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


def _for_polars(kind: pa.DataType, is_inner: bool = False) -> pa.DataType:
    """In place of the types that it cannot hold, or cannot always print."""
    if pa.types.is_map(kind):
        return pa.map_(_for_polars(kind.key_type, True), _for_polars(kind.item_type, True))
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _for_polars(field.type, True) for field in kind})
    if pa.types.is_nested(kind):
        return pa.large_list(_for_polars(kind.value_type, True))
    if pa.types.is_timestamp(kind) and not is_inner:
        return pa.timestamp(kind.unit, kind.tz and "UTC")
    is_odd = pa.types.is_decimal(kind) or pa.types.is_temporal(kind)
    return pa.string() if is_odd and (is_inner or not pa.types.is_date(kind)) else kind
