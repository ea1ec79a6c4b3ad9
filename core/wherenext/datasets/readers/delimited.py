"""Reads a delimited text file."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from wherenext.datasets.readers.columns import Layout
from wherenext.datasets.readers.grid import HEADER_WITHIN_LINES, Grid, Line, find_header
from wherenext.datasets.readers.table import open_file
from wherenext.errors import InvalidInput

_SEPARATORS = ",;\t|"
_LONGEST_CELL = 1 << 24  # an area's outline can be long

# Published files that have no header: how their first line looks, and what is known of them.
_PUBLISHED = {
    rb"([^\t]*\t){7}\w{3} \w{3} \d\d [\d:]{8} [+-]\d{4} \d{4}\s*": (  # Foursquare, TSMC 2014
        "user_id place_id category_id category latitude longitude offset time",
        "latin-1",
    ),
    rb"\d+\t[\d-]{10}T[\d:]{8}Z(\t-?[\d.e-]+){2}\t\w+\s*": (  # SNAP Gowalla and Brightkite
        "user_id time latitude longitude place_id",
        "utf-8",
    ),
}


class Delimited(Grid):
    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path)
        csv.field_size_limit(_LONGEST_CELL)
        with open_file(path, "rb") as binary:
            first = binary.readline(1000).partition(b"\r")[0]
        known = next((each for form, each in _PUBLISHED.items() if re.fullmatch(form, first)), None)
        given, self._encoding, self._is_quoted = list(layout.header), layout.encoding, not known
        if known and not given:
            given = known[0].split()
            self._encoding = known[1] if layout.encoding == Layout.encoding else layout.encoding
        with open_file(path, "rt", encoding=self._encoding, newline="") as text:
            head = list(islice(text, HEADER_WITHIN_LINES)) or [""]
        splits = (
            (next(csv.reader([line[:50_000]], delimiter=mark, skipinitialspace=True)), (n, mark))
            for n, line in enumerate(head, 1)
            for mark in _SEPARATORS
        )
        if given:
            size = len(given)
            fitting = (
                at[1] for cells, at in splits if len(cells) >= size and not any(cells[size:])
            )
            self.header, self._above, self._separator = given, 0, next(fitting, "")
            if not self._separator:
                raise InvalidInput("no line has as many cells as --columns")
        else:
            self.header, (self._above, self._separator) = find_header(splits, layout)
        self.too_wide += f": quote any {self._separator!r}"

    def lines(self) -> Iterator[Line]:
        with open_file(self.path, "rt", encoding=self._encoding, newline="") as text:
            reader = csv.reader(
                islice(text, self._above, None),
                delimiter=self._separator,
                skipinitialspace=True,
                quoting=csv.QUOTE_MINIMAL if self._is_quoted else csv.QUOTE_NONE,
                strict=True,  # otherwise one stray quote would silently swallow the rows after it
            )
            while True:
                number = self._above + reader.line_num + 1
                try:
                    yield number, next(reader), None
                except StopIteration:
                    return
                except csv.Error as error:
                    if self._above + reader.line_num > number:
                        raise InvalidInput(
                            f"line {number}: a quote is opened and never closed"
                        ) from None
                    yield number, [], f"its quotes do not pair up ({error})"
