"""A batch of a file's rows on its way from text to values, with what is wrong with each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import polars as pl

from wherenext.datasets.readers.columns import Columns, Layout
from wherenext.datasets.readers.json_cells import NO_TEXT
from wherenext.datasets.readers.report import Report
from wherenext.datasets.readers.table import LINE, PROBLEM, Table
from wherenext.datasets.readers.values import DateOrder
from wherenext.errors import InvalidInput

# How exports spell nothing. In a name or an id the letter case counts, as "Nan" is a name.
_NULLS = ["NULL", "null", "(null)", "None", "NaN", "nan", "NA", "<NA>", "N/A", "n/a", "#N/A"]
_NULLS += ["NaT", "undefined"]
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)


@dataclass
class Source:
    """A table, and what holds for all of its rows."""

    table: Table
    layout: Layout
    zone: tzinfo | None
    report: Report
    columns: Columns = field(default_factory=dict)
    is_literal: bool = False  # its cells mean just what they say, because `convert` wrote them
    date_orders: dict[str, DateOrder] = field(default_factory=dict)  # by field
    shared_positions: set[tuple[float, float]] | None = None

    def needed(self) -> list[str]:
        return list({column: None for columns in self.columns.values() for column in columns})


class Cells:
    """Each method takes a field's name, and gives its values as an expression for `select`."""

    def __init__(self, frame: pl.DataFrame, source: Source) -> None:
        self.frame, self.source = frame, source

    def has(self, field: str) -> bool:
        return field in self.source.columns

    def column(self, name: str) -> pl.Expr:
        """By its name in the file, which may lack it."""
        return pl.nth(self.frame.columns.index(name)) if name in self.frame.columns else NO_TEXT

    def verbatim(self, field: str) -> pl.Expr:
        return pl.coalesce(NO_TEXT, *map(self.column, self.source.columns.get(field, ())))

    def text(self, field: str) -> pl.Expr:
        texts = self.verbatim(field)
        if self.source.is_literal or not self.has(field):
            return texts
        is_null = texts.is_in(_NULLS)
        if field in ("name", "category", "user_id", "place_id"):
            self.note(is_null, f"cells of {field} that were taken as empty", texts)
        return pl.when(~is_null).then(texts)

    def token(self, field: str) -> pl.Expr:
        """A number, a flag or a code, which cannot be a name."""
        texts = self.verbatim(field)
        return pl.when(~texts.str.to_lowercase().is_in([n.lower() for n in _NULLS])).then(texts)

    def number(self, field: str, what: str = "a number") -> pl.Expr:
        # No number here reaches a thousand, so a comma can only be the decimal mark.
        texts = self.token(field)
        numbers = (
            texts.str.normalize("NFKC")
            .str.replace_many([",", "−"], [".", "-"])
            .cast(pl.Float64, strict=False)
        )
        values = pl.lit(self.series(numbers))
        message = pl.format(f"{field} '{{}}' is not {what}", texts)
        self.reject(texts.is_not_null() & values.is_null(), message)
        return values

    def flag(self, field: str) -> pl.Expr:
        def parse(text: str) -> bool:
            if text.lower() not in _FLAGS:
                raise InvalidInput(f"{field} {text!r} must be true, false or empty")
            return _FLAGS[text.lower()]

        return self.parsed(self.token(field), parse, pl.Boolean)

    def parsed(self, texts: pl.Expr, parse: Callable[[str], Any], dtype: Any) -> pl.Expr:
        """Calls `parse` once for each distinct text. An InvalidInput rejects the rows."""
        column, values, problems = self.series(texts), {}, {}
        for text in column.drop_nulls().unique().to_list():
            try:
                values[text] = parse(text)
            except InvalidInput as error:
                problems[text] = str(error)
        if problems:
            self.reject(pl.lit(True), pl.lit(column.replace_strict(problems, default=None)))
        if not values:
            return pl.lit(None, dtype)
        old, new = pl.Series(list(values)), pl.Series(list(values.values()), dtype=dtype)
        return pl.lit(column.replace_strict(old, new, default=None, return_dtype=dtype))

    def reject(self, where: pl.Expr, reason: pl.Expr | str) -> None:
        """A row keeps its first problem."""
        reasons = pl.when(where).then(pl.lit(reason) if isinstance(reason, str) else reason)
        self.frame = self.frame.with_columns(pl.coalesce(PROBLEM, reasons))

    def note(self, where: pl.Expr, what: str, example: pl.Expr) -> None:
        found = self.frame.select(LINE, example=example, where=where).filter("where")
        if found.height:
            line, value, _ = found.row(0)
            self.source.report.tally(what, found.height, f"{str(value)[:60]!r} on line {line}")

    def series(self, values: pl.Expr) -> pl.Series:
        return self.frame.select(LINE, values=values)["values"]

    def select(self, **fields: pl.Expr) -> pl.DataFrame:
        return self.frame.select(LINE, PROBLEM, **fields)
