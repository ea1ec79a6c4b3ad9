"""Reads the sheets of an Excel or OpenDocument workbook."""

from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from wherenext.datasets.readers.columns import Layout, describe_missing
from wherenext.datasets.readers.grid import HEADER_WITHIN_LINES, Grid, Line, find_header
from wherenext.datasets.readers.table import open_file, text_of
from wherenext.errors import InvalidInput


class Sheet(Grid):
    def __init__(self, path: Path, title: str, rows: list[list[str]], layout: Layout) -> None:
        super().__init__(path, f"{path}, sheet {title!r}")
        self.title, self._rows = title, rows
        self.header, self._above = list(layout.header), 0
        if not self.header:
            head = enumerate(rows[:HEADER_WITHIN_LINES], 1)
            self.header, self._above = find_header(((cells, n) for n, cells in head), layout)

    def lines(self) -> Iterator[Line]:
        below = enumerate(self._rows[self._above :], self._above + 1)
        return ((number, cells, None) for number, cells in below)


def read_sheets(path: Path, layout: Layout) -> list[Sheet]:
    """Those that hold a kind of row. If none does, the first, so that it says what it lacks."""
    sheets = []
    try:
        with open_file(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for title in book.sheet_names:
                cells = book.get_sheet_by_name(title, load_merged_cells=False)
                if rows := cells.to_python(skip_empty_area=False):
                    texts = [list(map(text_of, row)) for row in rows]
                    sheets.append(Sheet(path, title, texts, layout))
    except CalamineError as error:
        raise InvalidInput(f"it cannot be read as a workbook: {error}") from None
    usable = [s for s in sheets if not describe_missing(*layout.resolve(s.columns))] or sheets[:1]
    for sheet in sheets:
        if sheet not in usable:
            lack = describe_missing(*layout.resolve(sheet.columns)).partition(":")[0]
            usable[0].notes.append(f"sheet {sheet.title!r} was left out: it has {lack}")
    return usable
