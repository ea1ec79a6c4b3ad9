"""Reads check-ins, interactions, queries and weather."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from wherenext.datasets.readers.cells import Cells, Source
from wherenext.datasets.readers.columns import PLACE_DETAILS, lacks, plain
from wherenext.datasets.readers.event_words import (
    CHECK_IN,
    FILE_OF,
    QUERY,
    SKIP,
    is_an_event,
    kind_named,
)
from wherenext.datasets.readers.geometry import read_known_position, read_position
from wherenext.datasets.readers.places import read_places
from wherenext.datasets.readers.table import LINE, PROBLEM
from wherenext.datasets.readers.times import read_times
from wherenext.domain.interactions import INTERACTION_KINDS
from wherenext.errors import InvalidInput

# A `type` may be the place's and an `event` a concert, unless one of its words says otherwise.
_VAGUE_NAMES = ("type", "kind", "event", "eventname", "activity", "activitytype")
_OF_A_PLACE = ("place_id", "latitude", "longitude", "geometry", *PLACE_DETAILS)
_MOST_WORDS_NAMED = 40


def settle_columns(source: Source) -> None:
    """Drops the columns that turn out to say something else than their names suggest."""
    columns, layout = source.columns, source.layout
    mapped = layout.mapped(source.table.columns)
    is_vague = "kind" in columns and plain(columns["kind"][0]) in _VAGUE_NAMES
    if is_vague and "kind" not in mapped and layout.kinds != ["interactions"]:
        frames = source.table.frames(columns["kind"])
        words = (
            w for f in frames for w in Cells(f, source).series(pl.nth(2)).drop_nulls().unique()
        )
        if not any(is_an_event(word) or plain(word) in layout.words for word in words):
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
    """By kind. `mentions` are the places that check-ins and interactions describe."""
    kind = pl.lit(cells.series(_kinds(cells, kinds)))
    time = read_times(cells, "time")
    # An export's NULL taken for an id would make all of a user's events one event.
    shared = {"user_id": cells.text("user_id"), "time": time, "event_id": cells.token("event_id")}
    shared |= {"list_id": cells.token("list_id"), "kind": kind}
    whole = cells.frame.with_columns(**{f" {name}": value for name, value in shared.items()})
    shared = {name: pl.col(f" {name}") for name in shared}
    kind, source = shared.pop("kind"), cells.source
    gives_places = len(source.layout.kinds) > 1 and not lacks("places", source.columns)
    if (visits := Cells(whole.filter(kind == CHECK_IN), source)).frame.height:
        yield "checkins", visits.select(**shared, place_id=visits.text("place_id"))
        if gives_places:
            yield "mentions", _mentions(visits)
    if (looks := Cells(whole.filter(kind.is_in(INTERACTION_KINDS)), source)).frame.height:
        yield "interactions", looks.select(**shared, place_id=looks.text("place_id"), kind=kind)
        if gives_places and _locates_its_place(source):
            yield "mentions", _mentions(looks)
    if (searches := Cells(whole.filter(kind == QUERY), source)).frame.height:
        route = read_known_position(searches) | read_known_position(searches, "destination_")
        text, mode = searches.verbatim("query"), searches.token("travel_mode")
        yield "queries", searches.select(**shared, query=text, **route, travel_mode=mode)


def read_weather(cells: Cells) -> pl.DataFrame:
    time, (latitude, longitude) = read_times(cells, "time"), read_position(cells)
    condition = cells.verbatim("condition").fill_null("Unknown")
    return cells.select(time=time, latitude=latitude, longitude=longitude, condition=condition)


def kind_by_file_name(source: Source) -> str | None:
    """For a file such as `favorites.csv`, in which no column says what the rows are."""
    kind = kind_named(source.table.path.name.partition(".")[0])
    is_unsaid = "kind" not in source.columns and "query" not in source.columns
    return kind if is_unsaid and kind in INTERACTION_KINDS else None


def _kinds(cells: Cells, files: Sequence[str]) -> pl.Expr:
    """A search log may name the place that was tapped, so a query's text decides first."""
    source = cells.source
    possible = [kind for kind, file in FILE_OF.items() if file in files]
    possible = [kind for kind in possible if not lacks(FILE_OF[kind], source.columns)]
    is_query = cells.verbatim("query").is_not_null() & pl.lit(QUERY in possible)
    by_columns = pl.when(is_query).then(pl.lit(QUERY)).otherwise(pl.lit(possible[0]))
    if not cells.has("kind"):
        return pl.lit(named) if (named := kind_by_file_name(source)) else by_columns

    def parse(word: str) -> str:
        kind = source.layout.words.get(plain(word)) or kind_named(word)
        if kind is None:
            raise InvalidInput(
                f"kind {word!r} is unknown: give `wherenext convert` --kind "
                f"{word!r}=KIND, with one of {', '.join([*FILE_OF, SKIP])}; or if the "
                f"column says something else, --ignore {source.columns['kind'][0]}"
            )
        if kind != SKIP and FILE_OF[kind] not in files:
            raise InvalidInput(
                f"kind {word!r} belongs in the {FILE_OF[kind]} file: `wherenext convert` sorts "
                "the rows of a mixed file"
            )
        return kind

    words = cells.text("kind")
    stated = cells.parsed(words, parse, pl.String)
    cells.reject(words.is_null(), "kind is empty")
    cells.note(stated == SKIP, "rows that --kind skips", words)
    rows = cells.select(word=words, kind=stated).drop_nulls("word")
    counts = rows.group_by("word", "kind", maintain_order=True).agg(pl.len(), pl.col(LINE).first())
    for word, kind, count, line in counts.head(_MOST_WORDS_NAMED).iter_rows():
        if kind is None:
            source.report.tally(f"rows of the unknown kind {word!r}", count, f"line {line}")
        elif kind in INTERACTION_KINDS and kind != plain(word):
            source.report.tally(f"rows of {word!r}, taken for {kind}", count, f"line {line}")
    return pl.coalesce(stated, by_columns)


def _locates_its_place(source: Source) -> bool:
    """Someone who looks at a place is elsewhere, so a bare `lat` is likely to be their own."""
    column, *_ = source.columns.get("latitude") or source.columns["geometry"]
    return plain(column).startswith(("place", "venue", "poi", "business"))


def _mentions(visits: Cells) -> pl.DataFrame:
    source = visits.source
    columns = [column for name in _OF_A_PLACE for column in source.columns.get(name, ())]
    distinct = pl.struct(*(visits.column(column) for column in dict.fromkeys(columns)))
    is_sound = pl.col(PROBLEM).is_null() & visits.verbatim("place_id").is_not_null()
    frame = visits.frame.filter(is_sound).filter(distinct.is_first_distinct())
    return read_places(Cells(frame, source))
