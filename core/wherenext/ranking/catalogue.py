"""The places and the weather, in memory, in the columns that models and filters read."""

from typing import NamedTuple

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Bools, Ints
from wherenext.common.clock import Zones
from wherenext.domain.visibility import is_visible, min_visitors
from wherenext.domain.weather import WeatherTable, cell_at
from wherenext.ranking.base import Items
from wherenext.v1.resources_pb2 import Location, Place


class Position(NamedTuple):
    """A point, with its time zone and its weather cell."""

    point: geo.Point
    zone: int
    cell: int


class Catalogue(Items):
    _columns = (*Items._columns, "points", "zones", "cells", "categories", "visitor_count")
    _columns += ("min_visitors", "geometry_versions")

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
        self.min_visitors = np.zeros(1)  # visitors before strangers may see it
        # Rises when a public place appears, goes, moves or changes its text.
        self.geometry_version = 0
        self.geometry_versions = np.zeros(1, np.int64)  # the version at which each row last did

    def position(self, location: Location) -> Position:
        position = location.latitude, location.longitude
        return Position(geo.point(*position), self.time_zones.at(*position), cell_at(*position))

    def put(self, place: Place, visitor_count: int) -> None:
        if not place.HasField("location"):
            return  # visited or flagged before it was published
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
        self.set_visitor_count(row, visitor_count)

    def would_be_public(self, rows: int | Ints, visitor_count: int | Ints) -> Bools:
        public: Bools = is_visible(
            visitor_count, self.min_visitors[rows], is_hidden=~self.shown[rows]
        )
        return public

    def set_visitor_count(self, rows: int | Ints, visitor_count: int | Ints) -> None:
        public = self.would_be_public(rows, visitor_count)
        if (flipped := public != self.public[rows]).any():
            self.geometry_version += 1
            self.geometry_versions[rows] = np.where(
                flipped, self.geometry_version, self.geometry_versions[rows]
            )
        self.visitor_count[rows], self.public[rows] = visitor_count, public
        self._touch(rows)

    def count_visitors(self, first_visits: Ints) -> None:
        """Sets every count. `first_visits` has a place's row once for each of its visitors."""
        visitor_count = np.bincount(first_visits, minlength=len(self))
        if len(changed := np.flatnonzero(visitor_count != self.visitor_count[: len(self)])):
            self.set_visitor_count(changed, visitor_count[changed])

    def _add_row(self, name: str) -> int:
        self.places.append(Place())
        return super()._add_row(name)


def category_key(category: str) -> str:
    return " ".join(category.casefold().split())
