"""The places and the weather, in memory, in the columns that models and filters read."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Bools, Ints
from wherenext.common.clock import Zones
from wherenext.domain.listings import listings
from wherenext.domain.visibility import is_visible, min_visitors
from wherenext.domain.weather import WeatherTable, cell_at
from wherenext.ranking.base import Items
from wherenext.v1.resources_pb2 import Location, Place
from wherenext.v1.state_pb2 import StoredPlace


class Position(NamedTuple):
    """A point, with its time zone and its weather cell."""

    point: geo.Point
    zone: int
    cell: int


class Catalogue(Items):
    _columns = (*Items._columns, "points", "zones", "cells", "categories", "visitor_count")
    _columns += ("verified_count", "min_visitors", "geometry_versions")

    def __init__(self) -> None:
        super().__init__()
        self.places = [Place()]
        self.category_numbers = {"": 0}
        self.weather = WeatherTable()
        self.time_zones = Zones()
        self.points = np.zeros((1, 3))
        self.zones = np.zeros(1, np.int64)
        self.cells = np.zeros(1, np.int64)
        self.categories = np.zeros(1, np.int64)
        self.visitor_count = np.zeros(1, np.int64)
        self.verified_count = np.zeros(1, np.int64)  # those of them with a verified check-in
        self.min_visitors = np.zeros(1)  # verified visitors before strangers may see it
        # By row, for the few places that have moved or are duplicates. See Listing.
        self.moved: dict[int, int] = {}
        self.survivors: dict[int, int] = {}  # each duplicate's row: that of its survivor
        # Rises when a public place appears, goes, moves or changes its text.
        self.geometry_version = 0
        self.geometry_versions = np.zeros(1, np.int64)  # the version at which each row last did

    def position(self, location: Location) -> Position:
        position = location.latitude, location.longitude
        return Position(geo.point(*position), self.time_zones.at(*position), cell_at(*position))

    def row_of(self, place_id: str) -> int:
        """The row that takes its visits, or 0 for an id that is not in the catalogue."""
        row = self.rows.get(place_id, 0)
        return self.survivors.get(row, row)

    def put_stored(self, stored: Mapping[str, StoredPlace]) -> None:
        """By id. See `listings` for which must come together."""
        for listing in listings(stored):
            place_id, place = listing.place_id, listing.place
            is_duplicate = listing.survivor != place_id
            if is_duplicate or not place.HasField("location"):
                if place_id not in self.rows and not is_duplicate:
                    continue  # visited or flagged before it was published
                place = Place(place_id=place_id, location=Location(), hidden=True)
            self.put(place, listing.visitors, listing.verified)
            row = self.rows[place_id]
            self.moved.pop(row, None)
            self.survivors.pop(row, None)
            if is_duplicate:
                self.survivors[row] = self.rows.get(listing.survivor, 0)
            if is_duplicate or listing.moved:
                self.moved[row] = listing.moved

    def put(self, place: Place, visitor_count: int, verified_count: int | None = None) -> None:
        """By default all of its visitors are verified."""
        row = self.rows.get(place.place_id) or self._add_row(place.place_id)
        if place != self.places[row]:
            # A copy, since a part of a message keeps the whole message in memory.
            self.places[row] = Place.FromString(place.SerializeToString())
            self.points[row], self.zones[row], self.cells[row] = self.position(place.location)
            numbers = self.category_numbers
            self.categories[row] = numbers.setdefault(category_key(place.category), len(numbers))
            self.min_visitors[row] = min_visitors(place)
            self.shown[row] = is_visible(0, is_hidden=place.hidden, is_own=True)
            if self.public[row]:
                self.geometry_versions[row] = self.geometry_version = self.geometry_version + 1
        self._set_counts(
            row, visitor_count, visitor_count if verified_count is None else verified_count
        )

    def would_be_public(self, rows: int | Ints, verified_count: int | Ints) -> Bools:
        public: Bools = is_visible(
            verified_count, self.min_visitors[rows], is_hidden=~self.shown[rows]
        )
        return public

    def count_visitors(self, first_visits: Ints, first_verified_visits: Ints) -> None:
        """Sets every count. Each argument has a place's row once for each such visitor."""
        size = len(self)
        visitors = np.bincount(first_visits, minlength=size)
        verified = np.bincount(first_verified_visits, minlength=size)
        differs = (visitors != self.visitor_count[:size]) | (verified != self.verified_count[:size])
        if len(changed := np.flatnonzero(differs)):
            self._set_counts(changed, visitors[changed], verified[changed])

    def _set_counts(self, rows: int | Ints, visitors: int | Ints, verified: int | Ints) -> None:
        public = self.would_be_public(rows, verified)
        if (flipped := public != self.public[rows]).any():
            self.geometry_version += 1
            self.geometry_versions[rows] = np.where(
                flipped, self.geometry_version, self.geometry_versions[rows]
            )
        self.visitor_count[rows], self.verified_count[rows] = visitors, verified
        self.public[rows] = public
        self._touch(rows)

    def _add_row(self, name: str) -> int:
        self.places.append(Place())
        return super()._add_row(name)


def category_key(category: str) -> str:
    return " ".join(category.casefold().split())
