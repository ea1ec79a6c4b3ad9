"""The places and the weather, in memory, in the columns that models and filters read."""

from typing import NamedTuple

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Ints
from wherenext.common.clock import Zones
from wherenext.domain.places import people_to_go_public
from wherenext.domain.weather import WeatherTable, cell_at
from wherenext.ranking.base import Items
from wherenext.v1.resources_pb2 import Location, Place


class Spot(NamedTuple):
    """A position, with what follows from it."""

    point: geo.Point
    zone: int
    cell: int


class Catalogue(Items):
    _columns = (*Items._columns, "points", "zones", "cells", "categories", "people", "needs")
    _columns += ("layouts",)

    def __init__(self) -> None:
        super().__init__()
        self.places = [Place()]
        self.category_numbers = {"": 0}
        self.weather = WeatherTable()
        self.clock = Zones()
        self.points = np.zeros((1, 3))
        self.zones = np.zeros(1, np.int64)
        self.cells = np.zeros(1, np.int64)
        self.categories = np.zeros(1, np.int64)
        self.people = np.zeros(1, np.int64)
        self.needs = np.zeros(1)  # visitors before strangers may see it
        self.layout = 0  # rises when a public place appears, goes, moves or changes its text
        self.layouts = np.zeros(1, np.int64)  # when each row last made it rise

    def spot(self, location: Location) -> Spot:
        position = location.latitude, location.longitude
        return Spot(geo.point(*position), self.clock.at(*position), cell_at(*position))

    def put(self, place: Place, people: int) -> None:
        if not place.HasField("location"):
            return  # visited or flagged before it was published
        row = self.rows.get(place.place_id) or self._add_row(place.place_id)
        if place != self.places[row]:
            self.places[row] = Place.FromString(place.SerializeToString())  # frees its parent
            self.points[row], self.zones[row], self.cells[row] = self.spot(place.location)
            numbers = self.category_numbers
            self.categories[row] = numbers.setdefault(category_key(place.category), len(numbers))
            self.needs[row], self.shown[row] = people_to_go_public(place), not place.hidden
            if self.public[row]:
                self.layouts[row] = self.layout = self.layout + 1
        self.set_people(row, people)

    def set_people(self, rows: int | Ints, people: int | Ints) -> None:
        public = people >= self.needs[rows]
        if (flipped := public != self.public[rows]).any():
            self.layout += 1
            self.layouts[rows] = np.where(flipped, self.layout, self.layouts[rows])
        self.people[rows], self.public[rows] = people, public
        self._touch(rows)

    def count_people(self, first_visits: Ints) -> None:
        """Sets every place's people from the rows of each person's first visit to each."""
        people = np.bincount(first_visits, minlength=len(self))
        if len(changed := np.flatnonzero(people != self.people[: len(self)])):
            self.set_people(changed, people[changed])

    def _add_row(self, name: str) -> int:
        self.places.append(Place())
        return super()._add_row(name)


def category_key(category: str) -> str:
    return " ".join(category.casefold().split())
