"""Reads a data folder: checkins, places, queries and weather, each in any supported format."""

import re
import sys
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import Any

from wherenext.common import clock
from wherenext.datasets.dataset import Dataset, EventsByUser, events_by_user
from wherenext.datasets.public import made_public
from wherenext.datasets.readers.columns import Layout
from wherenext.datasets.readers.formats import SUFFIXES, read_lines
from wherenext.datasets.readers.rows import Converter
from wherenext.domain.kinds import EVENT_KINDS, EventKind
from wherenext.domain.window import Event
from wherenext.errors import InvalidInput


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
        places=list(read_items(_find_file(folder, "places"), "places", zone)),
        weather=list(read_items(_find_file(folder, "weather"), "weather", zone)),
        **events,
    )
    if public:
        dataset.places = made_public(dataset.places)
    if not (any(events.values()) or dataset.places or dataset.weather):
        raise InvalidInput(f"{folder} has no rows in a checkins, places, queries or weather file")
    return dataset


def read_events(path: Path | None, kind: EventKind, zone: tzinfo | None) -> EventsByUser:
    items = read_items(path, _file_name(kind), zone)
    events = ((item.user_id, kind.to_event(item, clock.END_OF_TIME)) for item in items)
    # Millions of events share one copy of each place id.
    return events_by_user(
        (user, Event(e.time, sys.intern(e.subject), *e[2:])) for user, e in events
    )


def read_items(path: Path | None, kind: str, zone: tzinfo | None) -> Iterator[Any]:
    if path is None:
        return
    converter = Converter(path, zone)
    for line in read_lines(path, Layout(kinds=[kind])):
        try:
            if line.problem:
                raise InvalidInput(line.problem)
            yield converter.of(kind, line.row)
        except InvalidInput as error:
            raise InvalidInput(f"{path}, line {line.number}: {error}") from None


def _file_name(kind: EventKind) -> str:
    return kind.name.replace("_", "")


def _find_file(folder: Path, kind: str) -> Path | None:
    names = {kind + suffix + packed for suffix in SUFFIXES for packed in ("", ".gz")}
    found = sorted(p for p in folder.iterdir() if re.sub("[-_ ]", "", p.name.lower()) in names)
    if len(found) > 1:
        raise InvalidInput(f"{folder} has both {found[0].name} and {found[1].name}: keep one")
    return found[0] if found else None
