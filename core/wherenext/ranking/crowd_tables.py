"""The crowd's summaries as they stand now, for a model to look up."""

from collections.abc import Sequence
from itertools import repeat
from typing import Protocol, TypeVar

import numpy as np

from wherenext.common.arrays import Ints
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.crowd_summaries import (
    PersonSummaries,
    PlaceSummaries,
    summarise_people,
    summarise_places,
)
from wherenext.ranking.crowd_visits import Visits

SUMMARISED_AT_ONCE = 2000

Summaries = TypeVar("Summaries", PlaceSummaries, PersonSummaries)


class CrowdTables(Protocol):
    """Serving has only the present. Training has every moment, and gives each request its own."""

    places: PlaceSummaries
    people: PersonSummaries

    def moments(self, times: Sequence[int]) -> tuple[Ints, Ints]:
        """For requests made at these times: their moments, and the second of each's latest event.

        Each is (B), or (1) if the requests share them.
        """

    def place_lines(self, rows: Ints, moments: Ints) -> Ints:
        """Of rows (B or 1, n), in `places`."""

    def person_lines(self, members: Ints, moments: Ints) -> Ints:
        """Of members (B, n), in `people`. Line 0 is empty."""


class LiveTables(CrowdTables):
    """Follows the catalogue's crowd. A place's line is its row."""

    def __init__(self, catalogue: Catalogue, with_interest: bool) -> None:
        self.places, self.people = PlaceSummaries.zeros(1), PersonSummaries.zeros(1)
        self._catalogue, self._with_interest = catalogue, with_interest
        self._visits = Visits()
        self._lines: dict[int, int] = {}  # by member
        self._free_lines: list[int] = []
        self._revision = self._newest = 0

    def moments(self, times: Sequence[int]) -> tuple[Ints, Ints]:
        self._catch_up()
        return np.zeros(1, np.int64), np.array([self._newest])

    def place_lines(self, rows: Ints, moments: Ints) -> Ints:
        return rows

    def person_lines(self, members: Ints, moments: Ints) -> Ints:
        lines = map(self._lines.get, members.ravel().tolist(), repeat(0))
        return np.fromiter(lines, np.int64, members.size).reshape(members.shape)

    def _catch_up(self) -> None:
        catalogue, crowd = self._catalogue, self._catalogue.crowd
        self.places = _with_room(self.places, len(catalogue))
        if self._revision == crowd.revision:
            return
        changed, members = crowd.changed_since(self._revision), set[int]()
        held_newest = self.places.latest[changed].max() == self._newest
        for rows in _pieces(changed):
            samples = [crowd.everyone_at(row, self._with_interest) for row in rows]
            members.update(*map(self._visits.put, rows, samples))
            summaries = summarise_places(samples, catalogue.zones[rows], catalogue.time_zones)
            _write(self.places, rows, summaries)
        for some in _pieces(list(members)):
            self._update_people(some)
        newest = int(self.places.latest[changed].max())
        if newest < self._newest:  # the newest event is elsewhere, or it has been deleted
            newest = int(self.places.latest.max()) if held_newest else self._newest
        self._revision, self._newest = crowd.revision, newest

    def _update_people(self, members: list[int]) -> None:
        packed, lines = list(map(self._visits.packed, members)), self._lines
        for member in members:
            if member not in lines:
                lines[member] = self._free_lines.pop() if self._free_lines else len(lines) + 1
        self.people = _with_room(self.people, len(lines) + 1)
        summaries = summarise_people(packed, self._catalogue.id_hashes)
        _write(self.people, [lines[member] for member in members], summaries)
        gone = (member for member, visits in zip(members, packed, strict=True) if not visits)
        self._free_lines += map(lines.pop, gone)


def tables_of(catalogue: Catalogue, with_interest: bool) -> CrowdTables:
    """Models share them, so only the first to be loaded waits for them."""
    crowd = catalogue.crowd
    if with_interest not in crowd.tables:
        crowd.tables[with_interest] = (crowd.make_tables or LiveTables)(catalogue, with_interest)
    tables: CrowdTables = crowd.tables[with_interest]
    return tables


def _pieces(numbers: list[int]) -> list[list[int]]:
    starts = range(0, len(numbers), SUMMARISED_AT_ONCE)
    return [numbers[start : start + SUMMARISED_AT_ONCE] for start in starts]


def _write(table: Summaries, lines: list[int] | slice, summaries: Summaries) -> None:
    for column, values in zip(table, summaries, strict=True):
        column[lines] = values


def _with_room(table: Summaries, count: int) -> Summaries:
    if (held := len(table[0])) >= count:
        return table
    larger = table.zeros(max(count, held + held // 4))
    _write(larger, slice(held), table)
    return larger
