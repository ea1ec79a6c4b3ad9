"""Puts the rows of all files together, and reports what only the whole can show."""

from collections.abc import Mapping

import polars as pl

from wherenext.datasets.public import made_public
from wherenext.datasets.readers.json_cells import json_list, list_of
from wherenext.datasets.readers.places import SCHEMA
from wherenext.datasets.readers.report import Report
from wherenext.datasets.readers.table import PROBLEM
from wherenext.domain.place_fields import PLACE_COLUMNS

_ID, _IS_SOUND = pl.col("place_id"), pl.col(PROBLEM).is_null()
_IS_PLACED = pl.col("latitude").is_not_null()
_MOST_CATEGORIES = 8  # that differing check-ins can add to a place


def assemble(
    read: Mapping[str, pl.LazyFrame], min_visits: int, public: bool, report: Report
) -> dict[str, pl.LazyFrame]:
    """`read` has each kind's rows, bad ones too. Returns the rows of each file to write."""
    no_places = pl.LazyFrame(schema=SCHEMA | {PROBLEM: pl.String})
    listed, mentions = (
        read.get(kind, no_places).select(*SCHEMA, PROBLEM) for kind in ("places", "mentions")
    )
    rows = {kind: each.filter(_IS_SOUND) for kind, each in read.items() if kind != "mentions"}
    rows["places"] = listed.filter(_IS_SOUND).drop(PROBLEM)
    described = _described(mentions.filter(_IS_SOUND), rows["places"].filter(_IS_PLACED))
    if min_visits:
        visits = rows.get("checkins", rows.get("interactions", no_places)).group_by(_ID).len()
        kept = visits.filter(pl.col("len") >= min_visits).collect()["place_id"].implode()
        described = described.filter(_ID.is_in(kept))
        for kind in rows.keys() & {"checkins", "interactions", "places"}:
            report.count("filtered", _count(rows[kind].filter(~_ID.is_in(kept))))
            rows[kind] = rows[kind].filter(_ID.is_in(kept))
    _report_repeats(rows, report)
    rows["places"] = pl.concat([rows["places"], described])
    known = rows["places"].filter(_IS_PLACED | pl.col("merged_into").is_not_null())
    for kind, words in (("checkins", "check-ins at"), ("interactions", "interactions with")):
        if kind in rows:
            unmatched = rows[kind].join(known, on="place_id", how="anti")
            _tally(unmatched.select(_ID), f"{words} a place that no file gives", report)
    for kind, each in rows.items():
        report.count(kind, _count(each))
    # A rejected row may have held a flag, so its place is left as it is.
    unsure = pl.when(_IS_SOUND).then("private").otherwise(True)
    every_row = pl.concat(
        [listed.with_columns(private=unsure), mentions.with_columns(private=unsure)]
    )
    rows["places"] = made_public(rows["places"], every_row, public, report)
    return {kind: each for kind, each in rows.items() if report.counts[kind]}


def _described(mentions: pl.LazyFrame, listed: pl.LazyFrame) -> pl.LazyFrame:
    """The places that only events describe. The first to give a field stands."""
    merged = {name: pl.col(name).drop_nulls().first() for name in SCHEMA if name != "place_id"}
    merged |= {name: pl.col(name).max() for name, kind in PLACE_COLUMNS.items() if kind is bool}
    # Any one of them may be what marks a home.
    mains = pl.col("category").drop_nulls().unique(maintain_order=True).head(_MOST_CATEGORIES)
    places = mentions.group_by(_ID, maintain_order=True).agg(**merged, mains=mains)
    further = json_list(list_of(pl.col("categories")), pl.col("mains"), without=pl.col("category"))
    places = places.filter(_IS_PLACED).with_columns(categories=further).select(*SCHEMA)
    return places.join(listed, on="place_id", how="anti", maintain_order="left").collect().lazy()


def _report_repeats(rows: Mapping[str, pl.LazyFrame], report: Report) -> None:
    def repeats(some: pl.LazyFrame, *key: str) -> pl.LazyFrame:
        counts = some.group_by(key).len().filter(pl.col("len") > 1)
        return counts.select(key[0])

    what = "place ids that are on several rows, which merge into one place"
    _tally(repeats(rows["places"].filter(_IS_PLACED), "place_id", "update_time"), what, report)
    for kind in sorted(rows.keys() & {"checkins", "interactions", "queries"}):
        what = f"event ids that a user has on several rows of {kind}, which count once"
        _tally(repeats(rows[kind].drop_nulls("event_id"), "event_id", "user_id"), what, report)


def _tally(ids: pl.LazyFrame, what: str, report: Report) -> None:
    count, example = ids.select(pl.len(), pl.first().min()).collect().row(0)
    if count:
        report.tally(what, count, repr(example))


def _count(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())
