"""Makes places public that have no flag: a published catalogue's, or with `--public` all."""

import polars as pl

from wherenext.datasets.readers.json_cells import list_of
from wherenext.datasets.readers.report import Report
from wherenext.domain.dwellings import is_dwelling

_ID, _SURVIVOR = pl.col("place_id"), pl.col("merged_into")


def made_public(
    places: pl.LazyFrame, every_row: pl.LazyFrame, is_for_all: bool, report: Report
) -> pl.LazyFrame:
    """`every_row` that speaks of a place counts in judging it, even one that is not kept.

    A dwelling or a shelter is marked private, so that it closes again if an earlier file, in which
    it was something else, has made it public.
    """
    # A row with no position is a partial update, which says too little of its place.
    is_open = (pl.col("is_published") | is_for_all) & pl.col("latitude").is_not_null()
    if not _ids(places.filter(is_open).head(1)).len():
        return places
    flagged = _ids(every_row.filter(pl.col("private").is_not_null()))
    private = _with_survivors(_ids(every_row.filter("private")), every_row)
    is_open &= ~_ID.is_in(pl.concat([flagged, private]).implode())
    is_home = _ID.is_in(_with_survivors(_dwellings(every_row), every_row).implode())
    is_unsorted = ~is_home & pl.col("category").is_null()
    for what, where in {
        "places made public": ~is_home,
        "places made public with no category, which could be homes": is_unsorted,
        "dwellings and shelters, kept private": is_home,
    }.items():
        if (ids := _ids(places.filter(is_open & where))).len():
            report.tally(what, ids.n_unique(), repr(ids[0]))
    # The flag goes in an undated row, because a dated one could loosen what Publish has set.
    is_dated = pl.col("update_time").is_not_null()
    flags = places.filter(is_open & is_dated).select(_ID.unique(maintain_order=True))
    undated = pl.when(is_open & ~is_dated).then(is_home).otherwise("private")
    both = places.with_columns(private=undated), flags.with_columns(private=is_home)
    return pl.concat(both, how="diagonal")


def _dwellings(rows: pl.LazyFrame) -> pl.Series:
    kinds = pl.concat_list("category", list_of(pl.col("categories")))
    pairs = rows.select(_ID, kind=kinds).explode("kind").drop_nulls()
    known = pairs.select(pl.col("kind").unique()).collect()["kind"]
    lived_in = list(filter(is_dwelling, known))
    return _ids(pairs.filter(pl.col("kind").is_in(lived_in)))


def _with_survivors(ids: pl.Series, rows: pl.LazyFrame) -> pl.Series:
    """Adds the places that those are merged into, which are the same places."""
    merges = rows.select(_ID, "merged_into").drop_nulls().collect()
    while (more := merges.filter(_ID.is_in(ids.implode()), ~_SURVIVOR.is_in(ids.implode()))).height:
        ids = pl.concat([ids, more["merged_into"]])
    return ids


def _ids(rows: pl.LazyFrame) -> pl.Series:
    return rows.select(_ID).drop_nulls().collect()["place_id"]
