"""The crowd's summaries as they stand now, for a model to look up."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from wherenext.common.arrays import Ints
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.crowd_summaries import PlaceSummaries, summarise_places

SUMMARISED_AT_ONCE = 2000


class CrowdTables(Protocol):
    """Serving has only the present. Training has every moment, and gives each request its own."""

    places: PlaceSummaries

    def moments(self, times: Sequence[int]) -> tuple[Ints, Ints]:
        """For requests made at these times: their moments, and the second of each's latest event.

        Each is (B), or (1) if the requests share them.
        """

    def place_lines(self, rows: Ints, moments: Ints) -> Ints:
        """Of rows (B or 1, n), in `places`."""


class LiveTables(CrowdTables):
    """Follows the catalogue's crowd. A place's line is its row."""

    def __init__(self, catalogue: Catalogue, with_interest: bool) -> None:
        self.places = PlaceSummaries.zeros(1)
        self._catalogue, self._with_interest = catalogue, with_interest
        self._revision = self._newest = 0

    def moments(self, times: Sequence[int]) -> tuple[Ints, Ints]:
        self._catch_up()
        return np.zeros(1, np.int64), np.array([self._newest])

    def place_lines(self, rows: Ints, moments: Ints) -> Ints:
        return rows

    def _catch_up(self) -> None:
        catalogue, crowd = self._catalogue, self._catalogue.crowd
        if (held := len(self.places.latest)) < len(catalogue):
            smaller = self.places
            self.places = PlaceSummaries.zeros(max(len(catalogue), held + held // 4))
            self._write(slice(held), smaller)
        if self._revision == crowd.revision:
            return
        changed = crowd.changed_since(self._revision)
        held_newest = self.places.latest[changed].max() == self._newest
        for start in range(0, len(changed), SUMMARISED_AT_ONCE):
            rows = changed[start : start + SUMMARISED_AT_ONCE]
            samples = [crowd.everyone_at(row, self._with_interest) for row in rows]
            zones = catalogue.zones[rows]
            self._write(rows, summarise_places(samples, zones, catalogue.time_zones))
        newest = int(self.places.latest[changed].max())
        if newest < self._newest:  # the newest event is elsewhere, or it has been deleted
            newest = int(self.places.latest.max()) if held_newest else self._newest
        self._revision, self._newest = crowd.revision, newest

    def _write(self, lines: list[int] | slice, summaries: PlaceSummaries) -> None:
        for column, values in zip(self.places, summaries, strict=True):
            column[lines] = values


def tables_of(catalogue: Catalogue, with_interest: bool) -> CrowdTables:
    """Models share them, so only the first to be loaded waits for them."""
    crowd = catalogue.crowd
    if with_interest not in crowd.tables:
        crowd.tables[with_interest] = (crowd.make_tables or LiveTables)(catalogue, with_interest)
    tables: CrowdTables = crowd.tables[with_interest]
    return tables
