"""Turns a user's files into a data folder. No row is dropped without being written out."""

import csv
import gzip
import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import tzinfo
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from wherenext.common import clock
from wherenext.datasets.public import made_public
from wherenext.datasets.readers.columns import REQUIRED, Layout, Line, Row
from wherenext.datasets.readers.formats import read_lines
from wherenext.datasets.readers.rows import Converter
from wherenext.domain import place_fields
from wherenext.domain.place_fields import PLACE_COLUMNS
from wherenext.errors import InvalidInput
from wherenext.v1.resources_pb2 import Location, Place

REJECTED = "rejected.jsonl"
_HEADERS = {
    "checkins": "user_id place_id time event_id",
    "queries": "user_id time query event_id latitude longitude"
    " destination_latitude destination_longitude travel_mode",
    "places": f"place_id {' '.join(PLACE_COLUMNS)} update_time",
    "weather": "time latitude longitude condition",
}


def convert(
    paths: Sequence[Path],
    out: Path,
    layout: Layout,
    zone: tzinfo | None,
    min_visits: int,
    public: bool = False,
) -> dict[str, int]:
    """Counts rows by kind, `rejected` and `filtered`. The folder appears whole or not at all."""
    if out.exists() and any(out.iterdir()):
        raise InvalidInput(f"{out} is not empty: name a new folder")
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    try:
        counts = _write(paths, draft, layout, zone, min_visits, public)
        draft.replace(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return counts


def _write(
    paths: Sequence[Path],
    folder: Path,
    layout: Layout,
    zone: tzinfo | None,
    min_visits: int,
    public: bool = False,
) -> dict[str, int]:
    visits: Counter[str] = Counter()
    if min_visits:
        visits.update(
            i.place_id for _, _, kind, i in _items(paths, layout, zone) if kind == "checkins"
        )
    places: list[Place] = []
    listed: set[str] = set()
    mentioned: dict[str, Place] = {}  # by a check-in's own columns; the first mention stands
    with ExitStack() as files:
        output = _Output(folder, files)
        for path, line, kind, item in _items(paths, layout, zone):
            if kind == "rejected":
                output.reject(path, line, item)
            elif kind == "mention":
                mentioned.setdefault(item.place_id, item)
            elif kind in ("checkins", "places") and visits[item.place_id] < min_visits:
                output.counts["filtered"] += 1
            elif kind == "places":
                places.append(item)
                listed.add(item.place_id)
            else:
                output.write(kind, item)
        for place_id, place in mentioned.items():
            if place_id not in listed and visits[place_id] >= min_visits:
                places.append(place)
        for place in made_public(places) if public else places:
            output.write("places", place)
    return dict(output.counts)


def _items(
    paths: Sequence[Path], layout: Layout, zone: tzinfo | None
) -> Iterator[tuple[Path, Line, str, Any]]:
    for path in paths:
        converter, seen = Converter(path, zone), set()
        for line in read_lines(path, layout):
            row = line.row
            try:
                if line.problem:
                    raise InvalidInput(line.problem)
                kind = _kind(row)
                item = converter.of(kind, row)
                if kind == "checkins" and row.get("latitude") and item.place_id not in seen:
                    yield path, line, "mention", converter.of("places", row)
                    seen.add(item.place_id)
                yield path, line, kind, item
            except InvalidInput as error:
                yield path, line, "rejected", str(error)


def _kind(row: Row) -> str:
    """A search log may name the place that was tapped, so a query's text decides first."""
    if "user_id" in row:
        return "queries" if row.get("query") or "place_id" not in row else "checkins"
    return "weather" if all(field in row for field in REQUIRED["weather"]) else "places"


class _Output:
    def __init__(self, folder: Path, files: ExitStack) -> None:
        self.counts: Counter[str] = Counter(dict.fromkeys([*_HEADERS, "rejected", "filtered"], 0))
        self._folder, self._files = folder, files
        self._writers: dict[str, Any] = {}

    def write(self, kind: str, item: Any) -> None:
        if kind not in self._writers:
            path = self._folder / f"{kind}.csv.gz"
            file = self._files.enter_context(gzip.open(path, "wt", 1, "utf-8", newline=""))  # noqa: SIM115
            self._writers[kind] = csv.writer(file)
            self._writers[kind].writerow(_HEADERS[kind].split())
        self._writers[kind].writerow(_cells(kind, item))
        self.counts[kind] += 1

    def reject(self, path: Path, line: Line, reason: str) -> None:
        """As JSON, which no spreadsheet will take for a formula."""
        if "rejected" not in self._writers:
            self._writers["rejected"] = self._files.enter_context(
                (self._folder / REJECTED).open("w")
            )
        entry = {"file": str(path), "line": line.number, "reason": reason, "row": line.raw}
        print(json.dumps(entry, default=str), file=self._writers["rejected"])
        self.counts["rejected"] += 1


def _cells(kind: str, item: Any) -> Sequence[object]:
    if kind == "places":
        time = "" if item.undated else clock.iso(clock.micros(item.update_time))
        return item.place_id, *place_fields.to_row(item), time
    time = clock.iso(clock.micros(item.event_time))
    if kind == "checkins":
        return item.user_id, item.place_id, time, item.event_id
    if kind == "weather":
        return time, *_degrees(item, "location"), item.condition
    route = *_degrees(item.route, "destination"), item.route.travel_mode
    return item.user_id, time, item.text, item.event_id, *_degrees(item, "location"), *route


def _degrees(message: Any, field: str) -> tuple[object, object]:
    location: Location = getattr(message, field)
    return (location.latitude, location.longitude) if message.HasField(field) else ("", "")
