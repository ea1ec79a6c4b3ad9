"""Which places a request allows."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Bools, Floats, Ints, is_among
from wherenext.ranking.catalogue import Catalogue
from wherenext.v1.resources_pb2 import Location, Viewport


class Box(NamedTuple):
    """In degrees, with its edges. `east` is over 180 where it crosses that meridian."""

    south: float
    north: float
    west: float
    east: float

    @classmethod
    def of(cls, viewport: Viewport) -> Self:
        low, high = viewport.low, viewport.high
        east = high.longitude + 360 * (high.longitude < low.longitude)
        return cls(low.latitude, high.latitude, low.longitude, east)

    @property
    def centre(self) -> Location:
        longitude = ((self.west + self.east) / 2 + 180) % 360 - 180
        return Location(latitude=(self.south + self.north) / 2, longitude=longitude)

    def holds(self, latitudes: Floats, longitudes: Floats) -> Bools:
        is_inside: Bools = (longitudes >= self.west) & (longitudes <= self.east)
        if self.east >= 180:
            is_inside |= longitudes + 360 <= self.east
        if self.west == -180:
            is_inside |= longitudes == 180
        return is_inside & (latitudes >= self.south) & (latitudes <= self.north)


@dataclass(frozen=True, slots=True)
class Filters:
    """Rows are ascending."""

    category_sets: Bools | None = None  # for each of the catalogue's, whether it is wanted
    excluded: Ints | None = None  # rows
    centre: geo.Point = (0, 0, 0)
    radius_meters: float = 0
    allowed_sets: Bools | None = None  # false for each set that has an excluded category
    has_attributes: Bools | None = None  # by row
    viewport: Box | None = None
    only: Ints | None = None  # rows: the app's own results, or the places that the user has visited

    @property
    def is_narrow(self) -> bool:
        """Whether few of a pool's places may pass."""
        return bool(self.radius_meters or self.viewport) or not self.is_open_ended

    @property
    def is_open_ended(self) -> bool:
        """Whether it leaves open what sort of place is wanted."""
        return self.category_sets is None and self.has_attributes is None and self.only is None

    def reach_km(self, here: Floats) -> float:
        """No place that passes is further from there."""
        circles = [(self.centre, self.radius_meters / 1000)] if self.radius_meters else []
        if box := self.viewport:
            centre, degrees = box.centre, (box.north - box.south + box.east - box.west) / 2
            km = math.radians(degrees) * geo.EARTH_RADIUS_KM
            circles.append((geo.point(centre.latitude, centre.longitude), km))
        return min((math.dist(here, point) + km for point, km in circles), default=math.inf)

    def passes(self, catalogue: Catalogue, rows: Ints) -> Bools:
        passing = np.zeros(len(rows), bool)
        passing[self.passing(catalogue, rows)] = True
        return passing

    def passing(self, catalogue: Catalogue, rows: Ints) -> Ints:
        """Indices of `rows`. The cheapest test is first, and each later one sees what is left."""
        left: Ints | None = None

        def keep(passes: Bools) -> None:
            nonlocal left, rows
            kept = passes.nonzero()[0]
            left, rows = kept if left is None else left.take(kept), rows.take(kept)

        if self.has_attributes is not None:
            keep(self.has_attributes.take(rows))
        for sets in (self.category_sets, self.allowed_sets):
            if sets is not None:
                keep(sets.take(catalogue.category_sets.take(rows)))
        if self.only is not None:
            keep(is_among(rows, self.only))
        if self.viewport:
            keep(self.viewport.holds(*catalogue.degrees.take(rows, axis=0).T))
        if self.radius_meters:
            km = geo.chord_km(catalogue.points.take(rows, axis=0), np.array(self.centre))
            keep(km <= geo.chord_of_surface(self.radius_meters))
        if self.excluded is not None:
            keep(~is_among(rows, self.excluded))
        return np.arange(len(rows)) if left is None else left
