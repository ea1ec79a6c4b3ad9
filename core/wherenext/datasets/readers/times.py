"""Reads a column of times. The order of day and month is decided once, from the whole file."""

from functools import partial

import polars as pl

from wherenext.datasets.readers.cells import Cells, Source
from wherenext.datasets.readers.table import LINE
from wherenext.datasets.readers.values import LOOSE_DATE, DateOrder, date_order, parse_time

# As `convert` writes a time. These are read all at once, and other spellings one by one.
_USUAL = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d+)?Z$"
_TIME_OF_DAY = r"^\d\d?:\d\d[^/]*$"
_DAY = r"^(?:\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-]\d{2,4})$"


def read_times(cells: Cells, field: str) -> pl.Expr:
    source, texts = cells.source, pl.lit(cells.series(_texts(cells, field)))
    order = source.layout.date_order
    if not order and cells.series(texts.str.contains(LOOSE_DATE)).any():
        if field not in source.date_orders:
            source.date_orders[field] = _order_of_file(source, field)
        order = source.date_orders[field]
    if field == "time":
        cells.reject(texts.is_null(), "time is required")
        cells.note(texts.str.contains(_DAY), "times that are only a day, taken as midnight", texts)
    usual = pl.when(texts.str.contains(_USUAL)).then(texts)
    moments = usual.str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us", strict=False)
    times = pl.lit(cells.series(moments.dt.epoch("us")))
    parse = partial(parse_time, field, zone=source.zone, order=order)
    return pl.coalesce(times, cells.parsed(pl.when(times.is_null()).then(texts), parse, pl.Int64))


def _texts(cells: Cells, field: str) -> pl.Expr:
    """The day and the time of day may have a column each."""
    texts = cells.token(field)
    if field != "time" or not cells.has("date"):
        return texts
    day = cells.token("date").str.replace(r"[ T]00:00(:00(\.0+)?)?$", "")
    if not cells.has("time"):
        return cells.token("date")
    is_apart = texts.str.contains(_TIME_OF_DAY) & day.is_not_null()
    return pl.when(is_apart).then(day + " " + texts).otherwise(texts)


def _order_of_file(source: Source, field: str) -> DateOrder:
    found = []
    for frame in source.table.frames(source.needed()):
        texts = _texts(Cells(frame, source), field)
        dates = frame.select(texts.str.extract(LOOSE_DATE, 0).alias("date"), LINE, cell=texts)
        found.append(dates.drop_nulls().unique("date", keep="first", maintain_order=True))
    order = date_order(pl.concat(found).iter_rows(), field)
    source.report.remarks.append(f"the dates of {field} were read in the order {order}")
    return order
