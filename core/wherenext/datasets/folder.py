"""Reads a data folder: checkins, interactions, places, queries and weather, in any format.

Every command imports this module, so the readers and their libraries load only on first use.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wherenext.common import clock
from wherenext.common.console import say
from wherenext.datasets.dataset import Dataset, EventsByUser, events_by_user
from wherenext.datasets.gc_pause import gc_paused
from wherenext.datasets.readers.columns import Layout
from wherenext.datasets.readers.items import ITEM_OF
from wherenext.datasets.readers.report import Report, printable
from wherenext.domain.events import Event
from wherenext.domain.interactions import subject_of
from wherenext.domain.kinds import EVENT_KINDS, QUERIES, EventKind
from wherenext.errors import InvalidInput
from wherenext.v1.resources_pb2 import Place

if TYPE_CHECKING:
    import polars as pl


@gc_paused()
def read_folder(folder: Path, zone: tzinfo | None = None, public: bool = False) -> Dataset:
    """Reads all of it before anything is used, so a bad row stops the job with nothing changed."""
    if not folder.is_dir():
        raise InvalidInput(f"{folder} is not a folder: `wherenext convert` makes one from files")
    events: dict[str, Any] = {
        kind.name: read_events(_find_file(folder, _file_name(kind)), kind, zone)
        for kind in EVENT_KINDS
    }
    dataset = Dataset(
        name=folder.resolve().name,
        places=_read_places(_find_file(folder, "places"), zone, public),
        weather=list(read_items(_find_file(folder, "weather"), "weather", zone)),
        **events,
    )
    if not (any(events.values()) or dataset.places or dataset.weather):
        raise InvalidInput(
            f"{folder} has no rows in a checkins, interactions, places, queries or weather file"
        )
    return dataset


def read_events(path: Path | None, kind: EventKind, zone: tzinfo | None) -> EventsByUser:
    if kind is QUERIES:
        items = read_items(path, _file_name(kind), zone)
        events = ((item.user_id, kind.to_event(item, clock.END_OF_TIME)) for item in items)
        return events_by_user(
            (user, e._replace(subject=sys.intern(e.subject))) for user, e in events
        )
    batches = _batches(path, _file_name(kind), zone)
    return events_by_user(event for batch in batches for event in _events_at_places(batch))


def _events_at_places(batch: "pl.DataFrame") -> Iterator[tuple[str, Event]]:
    """These are the bulk of most folders, so no message is made of each."""
    subjects: Iterable[str] = batch["place_id"].to_list()
    if "kind" in batch.columns:
        subjects = map(subject_of, batch["kind"].to_list(), subjects)
    rows = batch.select("user_id", "time", "event_id", "list_id").fill_null("").iter_rows()
    # Millions of events share one copy of each subject.
    for (user, time, event_id, list_id), subject in zip(rows, subjects, strict=True):
        yield user, Event(time, sys.intern(subject), event_id, b"", 0, list_id)


def read_items(path: Path | None, kind: str, zone: tzinfo | None) -> Iterator[Any]:
    for batch in _batches(path, kind, zone):
        yield from map(ITEM_OF[kind], batch.iter_rows(named=True))


def _read_places(path: Path | None, zone: tzinfo | None, public: bool) -> list[Place]:
    import polars as pl

    from wherenext.datasets.public import made_public

    if path is None or not (batches := list(_batches(path, "places", zone))):
        return []
    rows, report = pl.concat(batches).lazy(), Report(str(path))
    updates = made_public(rows, rows, public, report).collect()
    _say_notes(report)
    saved = clock.timestamp(min(max(path.stat().st_mtime_ns // 1000, 1), clock.now()))
    places = list(map(ITEM_OF["places"], updates.iter_rows(named=True)))
    for place in places:
        if place.undated:
            place.update_time.CopyFrom(saved)
    return places


def _batches(path: Path | None, kind: str, zone: tzinfo | None) -> "Iterator[pl.DataFrame]":
    from wherenext.datasets.readers.formats import open_tables
    from wherenext.datasets.readers.table import LINE, PROBLEM
    from wherenext.datasets.reading import read_table

    layout = Layout(kinds=[kind])
    for table in open_tables(path, layout) if path else ():
        for _, batch in read_table(table, layout, zone, report := Report(table.name)):
            for line, problem in batch.select(LINE, PROBLEM).drop_nulls().iter_rows():
                raise InvalidInput(f"{table.name}, line {line}: {problem}")
            yield batch
        if kind != "weather":  # which the feature service reads again and again
            _say_notes(report)


def _say_notes(report: Report) -> None:
    for note in report.omissions():
        say(printable(f"{report.name}: {note}"))


def _file_name(kind: EventKind) -> str:
    return kind.name.replace("_", "")


def _find_file(folder: Path, kind: str) -> Path | None:
    from wherenext.datasets.readers.formats import SUFFIXES

    names = {kind + suffix + packed for suffix in SUFFIXES for packed in ("", ".gz")}
    found = sorted(p for p in folder.iterdir() if re.sub("[-_ ]", "", p.name.lower()) in names)
    if len(found) > 1:
        raise InvalidInput(f"{folder} has both {found[0].name} and {found[1].name}: keep one")
    return found[0] if found else None
