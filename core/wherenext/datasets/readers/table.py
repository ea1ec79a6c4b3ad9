"""A file, or a workbook's sheet, as rows of text. It is read again each time that it is asked."""

import gzip
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import polars as pl

T = TypeVar("T")
BATCH_ROWS = 20_000
LINE, PROBLEM = " line", " problem"  # no file's column starts with a space


class Row(NamedTuple):
    line: int  # of a text file; otherwise the row or the feature, from 1
    cells: dict[str, str]  # by column; a nested value is under a dotted name, and a list is JSON
    raw: object  # as the file has it
    problem: str | None = None


class Table(ABC):
    has_features = False  # GeoJSON's, which need no id

    def __init__(self, path: Path, name: str = "") -> None:
        self.path, self.name = path, name or str(path)
        self.notes: list[str] = []

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @abstractmethod
    def rows(self) -> Iterator[Row]: ...

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Those columns, with LINE and PROBLEM. An empty cell is null."""
        return (frame_of_rows(rows, columns) for rows in batched(self.rows()))

    @cached_property
    def first_rows(self) -> list[dict[str, str]]:
        return [row.cells for row in islice(self.rows(), 200) if row.cells]


def frame_of_rows(rows: Sequence[Row], columns: Iterable[str]) -> pl.DataFrame:
    cells = {column: [row.cells.get(column) for row in rows] for column in columns}
    return frame_of(cells, [row.line for row in rows], [row.problem for row in rows])


def frame_of(cells: dict[str, Any], lines: Iterable[int], problems: Any) -> pl.DataFrame:
    texts = [trimmed(pl.Series(column, values, pl.String)) for column, values in cells.items()]
    return pl.DataFrame(
        [pl.Series(LINE, lines, pl.Int64), pl.Series(PROBLEM, problems, pl.String), *texts]
    )


def trimmed(texts: pl.Series) -> pl.Series:
    """Fixed-width exports pad with NULs, and database dumps write nothing as \\N."""
    texts = texts.str.strip_chars_end("\0").str.strip_chars()
    return texts.set(texts.is_in(["", "\\N"]), None)


def batched(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_ROWS)):
        yield batch


def open_file(path: Path, mode: str, **options: Any) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[Any] = opener(path, mode, **options)
    return file


def text_of(value: object) -> str:
    """A column of ids with a gap in it turns into floats, so a whole one loses its ".0"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
