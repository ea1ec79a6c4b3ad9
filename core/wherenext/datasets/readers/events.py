"""Reads check-ins, queries and weather."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from wherenext.datasets.readers.cells import Cells, Source
from wherenext.datasets.readers.columns import PLACE_DETAILS, lacks, plain
from wherenext.datasets.readers.geometry import read_known_position, read_position
from wherenext.datasets.readers.places import read_places
from wherenext.datasets.readers.table import LINE, PROBLEM
from wherenext.datasets.readers.times import read_times
from wherenext.errors import InvalidInput

_KINDS = {
    "checkins": r"(user|place|venue)?(check(ed)?in|visit(ed)?|arriv(al|ed))s?(created)?",
    "queries": r"(user|place)?(search(ed)?|query|searchquery)(submitted|performed)?",
}
# A `type` may be the place's and an `event` a concert, unless the column has a word of this sort.
_VAGUE_NAMES = ("type", "kind", "event", "eventname")
_HAPPENINGS = re.compile(
    "|".join(_KINDS.values())
    + r"|(user|place|venue|page|item)?(check(ed)?out|impression|directions"
    r"|(view|click|sav|block|lik|favou?rit|bookmark|dismiss|tapp?|shar|open)(e|ed)?)(place|item)?"
)
_OF_A_PLACE = ("place_id", "latitude", "longitude", "geometry", *PLACE_DETAILS)


def settle_columns(source: Source) -> None:
    """Drops the columns that turn out to say something else than their names suggest."""
    columns, layout = source.columns, source.layout
    mapped = layout.mapped(source.table.columns)
    if "kind" in columns and "kind" not in mapped and plain(columns["kind"][0]) in _VAGUE_NAMES:
        frames = source.table.frames(columns["kind"])
        words = (
            w for f in frames for w in Cells(f, source).series(pl.nth(2)).drop_nulls().unique()
        )
        if not any(_HAPPENINGS.fullmatch(plain(word)) for word in words):
            without = replace(layout, ignored=[*layout.ignored, *columns["kind"]])
            source.layout, source.columns = without, without.resolve(source.table.columns)[1]
            settle_columns(source)
            return
    if "query" not in columns:
        for field in ("destination_latitude", "destination_longitude", "travel_mode"):
            columns.pop(field, None)
    gives_places = len(layout.kinds) > 1 and not lacks("places", columns)
    for field in () if gives_places else PLACE_DETAILS:
        columns.pop(field, None)
    for field in (
        () if gives_places or "query" in columns else ("latitude", "longitude", "geometry")
    ):
        columns.pop(field, None)


def read_events(cells: Cells, kinds: Sequence[str]) -> Iterator[tuple[str, pl.DataFrame]]:
    """By kind. `mentions` are the places that check-ins describe."""
    kind = pl.lit(cells.series(_kinds(cells, kinds)))
    time = read_times(cells, "time")
    # An export's NULL taken for an id would make all of a user's events one event.
    shared = {"user_id": cells.text("user_id"), "time": time, "event_id": cells.token("event_id")}
    whole = cells.frame.with_columns(**{f" {name}": value for name, value in shared.items()})
    shared = {name: pl.col(f" {name}") for name in shared}
    if (visits := Cells(whole.filter(kind == "checkins"), cells.source)).frame.height:
        yield "checkins", visits.select(**shared, place_id=visits.text("place_id"))
        if len(cells.source.layout.kinds) > 1 and not lacks("places", cells.source.columns):
            yield "mentions", _mentions(visits)
    if (searches := Cells(whole.filter(kind == "queries"), cells.source)).frame.height:
        route = read_known_position(searches) | read_known_position(searches, "destination_")
        text, mode = searches.verbatim("query"), searches.token("travel_mode")
        yield "queries", searches.select(**shared, query=text, **route, travel_mode=mode)


def read_weather(cells: Cells) -> pl.DataFrame:
    time, (latitude, longitude) = read_times(cells, "time"), read_position(cells)
    condition = cells.verbatim("condition").fill_null("Unknown")
    return cells.select(time=time, latitude=latitude, longitude=longitude, condition=condition)


def _kinds(cells: Cells, kinds: Sequence[str]) -> pl.Expr:
    """A search log may name the place that was tapped, so a query's text decides first."""
    possible = [kind for kind in kinds if not lacks(kind, cells.source.columns)]
    is_query = cells.verbatim("query").is_not_null() & pl.lit("queries" in possible)
    by_columns = pl.when(is_query).then(pl.lit("queries")).otherwise(pl.lit(possible[0]))
    if not cells.has("kind"):
        return by_columns

    def parse(word: str) -> str:
        for kind in kinds:
            if re.fullmatch(_KINDS[kind], plain(word)):
                return kind
        raise InvalidInput(
            f"kind {word!r} is unknown, or not of this file: if the column says something else, "
            f"give `wherenext convert` --ignore {cells.source.columns['kind'][0]}"
        )

    words = cells.text("kind")
    stated = cells.parsed(words, parse, pl.String)
    cells.reject(words.is_null(), "kind is empty")
    unknown = cells.select(word=words, kind=stated).filter(pl.col("kind").is_null())
    counts = unknown.drop_nulls("word").group_by("word", maintain_order=True)
    for word, count, line in counts.agg(pl.len(), pl.col(LINE).first()).head(20).iter_rows():
        cells.source.report.tally(f"rows of the unknown kind {word!r}", count, f"line {line}")
    return pl.coalesce(stated, by_columns)


def _mentions(visits: Cells) -> pl.DataFrame:
    source = visits.source
    columns = [column for name in _OF_A_PLACE for column in source.columns.get(name, ())]
    distinct = pl.struct(*(visits.column(column) for column in dict.fromkeys(columns)))
    is_sound = pl.col(PROBLEM).is_null() & visits.verbatim("place_id").is_not_null()
    frame = visits.frame.filter(is_sound).filter(distinct.is_first_distinct())
    return read_places(Cells(frame, source))
