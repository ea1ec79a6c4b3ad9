"""Reads a delimited text file as people save it."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from wherenext.datasets.readers.columns import Layout, Line, describe_missing
from wherenext.errors import InvalidInput

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 30


def read_table(text: Iterable[str], layout: Layout, is_quoted: bool = True) -> Iterator[Line]:
    lines = iter(text)
    head = list(islice(lines, _HEADER_WITHIN_LINES))
    above, separator, header = _find_header(head, layout)
    positions = layout.positions(header)
    reader = csv.reader(
        chain(head[above:], lines),
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        strict=True,  # otherwise one stray quote would silently swallow the rows after it
    )
    while True:
        number = above + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if above + reader.line_num > number:
                raise InvalidInput(f"line {number}: a quote is opened and never closed") from None
            yield Line(number, {}, None, f"its quotes do not pair up ({error})")
            continue
        if len(cells) != len(header):
            if any(map(str.strip, cells[len(header) :])):
                yield Line(number, {}, cells, f"more cells than columns: quote any {separator!r}")
                continue
            cells += [""] * (len(header) - len(cells))
        row = {field: _clean(cells[position]) for field, position in positions.items()}
        if (any(row.values()) or any(map(str.strip, cells))) and cells != header:
            yield Line(number, row, cells)


def _clean(cell: str) -> str:
    """Fixed-width exports pad with NULs, and database dumps write nothing as \\N."""
    return "" if cell == "\\N" else cell.rstrip("\0").strip()


def _find_header(head: list[str], layout: Layout) -> tuple[int, str, list[str]]:
    """The first line that names the required columns, which also settles the separator."""
    best = layout.positions(layout.header)
    for number, line in enumerate(head, 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:50_000]], delimiter=separator, skipinitialspace=True))
            if layout.header:
                fits = len(cells) >= len(layout.header) and not any(cells[len(layout.header) :])
                if fits and not layout.missing(best):
                    return 0, separator, list(layout.header)
            elif not layout.missing(found := layout.positions(cells)):
                return number, separator, cells
            else:
                best = max(best, found, key=len)
    missing = layout.missing(best)
    raise InvalidInput(
        describe_missing(missing) if missing else "no line has as many cells as --columns"
    )
