"""A table with a header, as people save it: under a title, with empty rows and repeated headers."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import polars as pl

from wherenext.datasets.readers.columns import Layout, describe_missing
from wherenext.datasets.readers.table import Row, Table, batched, frame_of

T = TypeVar("T")
HEADER_WITHIN_LINES = 30
Line = tuple[int, list[str], str | None]  # its number, its cells and any problem


class Grid(Table):
    header: list[str]
    too_wide = "more cells than columns"

    @abstractmethod
    def lines(self) -> Iterator[Line]:
        """Those below the header."""

    @property
    def columns(self) -> list[str]:
        return [column for column in map(str.strip, self.header) if column]

    def rows(self) -> Iterator[Row]:
        names = list(map(str.strip, self.header))
        for number, cells, problem in self._filled_lines():
            pairs = zip(names, map(str.strip, cells), strict=False)
            yield Row(number, {k: v for k, v in pairs if v and v != "\\N"}, cells, problem)

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        names = list(map(str.strip, self.header))
        for lines in batched(self._filled_lines()):
            numbers, rows, problems = zip(*lines, strict=True)
            by_position = list(zip(*rows, strict=False))
            yield frame_of({c: by_position[names.index(c)] for c in columns}, numbers, problems)

    def _filled_lines(self) -> Iterator[Line]:
        header, width = self.header, len(self.header)
        for number, cells, problem in self.lines():
            if len(cells) != width:
                problem = self.too_wide if "".join(cells[width:]).strip() else problem
                cells += [""] * (width - len(cells))
            if problem or (cells != header and any(map(str.strip, cells))):
                yield number, cells, problem


def find_header(candidates: Iterable[tuple[list[str], T]], layout: Layout) -> tuple[list[str], T]:
    """The first that names the required columns, or else the one that names the most."""

    def fit(candidate: tuple[list[str], T]) -> float:
        kinds, found = layout.resolve(candidate[0])
        return len(found) if describe_missing(kinds, found) else float("inf")

    return max(candidates, key=fit)
