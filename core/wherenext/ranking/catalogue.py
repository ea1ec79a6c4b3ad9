"""The places and the weather, in memory, in the columns that models and filters read."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from wherenext.common import clock, geo
from wherenext.common.arrays import Bools, Ints
from wherenext.common.clock import Zones
from wherenext.domain.listings import listings
from wherenext.domain.text import fold
from wherenext.domain.visibility import is_visible, min_visitors
from wherenext.domain.weather import WeatherTable, cell_at
from wherenext.ranking.attribute_index import AttributeIndex
from wherenext.ranking.base import AVERAGE_PRIOR, Items
from wherenext.ranking.category_sets import CategorySets
from wherenext.ranking.crowd import Crowd
from wherenext.ranking.opening_table import OpeningTable
from wherenext.ranking.place_types import APPEAL, type_of
from wherenext.ranking.visit_times import VisitTimes
from wherenext.v1.resources_pb2 import Location, Place
from wherenext.v1.state_pb2 import StoredPlace

_PROMINENCE_RANGE = 100  # a prominence of 1 counts as 5 visitors, and one of 0 as 0.05
_IF_NAMELESS = 0.02
POPULARITY_POWER = 0.75
_BRANCH = re.compile(r"\s[-–—@(（].*|\s\S+[店점]$")  # as in "Joe's - Soho" and "ドトール 渋谷店"


class Position(NamedTuple):
    """A point, with its time zone and its weather cell."""

    point: geo.Point
    zone: int
    cell: int


def chain_of(brand: str) -> int:
    return zlib.crc32(fold(brand).encode())


class Catalogue(Items):
    _columns = (*Items._columns, "points", "zones", "cells", "categories", "visitor_count")
    _columns += ("verified_count", "min_visitors", "geometry_versions", "category_sets")
    _columns += ("types", "chains", "schedules", "prominence", "prior", "appeal", "worth")
    _columns += ("degrees", "id_hashes")

    def __init__(self) -> None:
        super().__init__()
        self.places = [Place()]
        self.categories_index = CategorySets()
        self._classified = lru_cache(maxsize=16_384)(self._classify)
        self.opening = OpeningTable()
        self.weather = WeatherTable()
        self.crowd = Crowd()
        self._attributes = AttributeIndex()
        self.time_zones = Zones()
        self._visit_times = VisitTimes(self.crowd, self.time_zones)
        self.id_hashes = np.zeros(1, np.int64)  # the same in every process, unlike rows
        self.degrees = np.zeros((1, 2))  # latitude and longitude
        self.points = np.zeros((1, 3))
        self.zones = np.zeros(1, np.int64)
        self.cells = np.zeros(1, np.int64)
        self.categories = np.zeros(1, np.int64)  # the main one
        self.category_sets = np.zeros(1, np.int32)  # the main one and the further ones
        self.types = np.zeros(1, np.int32)  # see place_types
        self.chains = np.zeros(1, np.int64)  # a hash of its brand, or else its name; or 0
        self.schedules = np.zeros(1, np.int32)  # its line in `opening`
        self.prominence = np.zeros(1, np.float32)  # 0.5 where it is not given
        self.prior = np.zeros(1)  # its prominence, as visitors: real ones soon outweigh it
        self.appeal = np.zeros(1, np.float32)  # to a stranger, by its type and whether it is named
        self.worth = np.zeros(1, np.float32)  # its appeal, popularity and prior together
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

    def rows_of(self, place_ids: Iterable[str]) -> list[int]:
        """`row_of` for many, in a third of the time."""
        rows = list(map(self.rows.get, place_ids, repeat(0)))
        return list(map(self.survivors.get, rows, rows)) if self.survivors else rows

    @property
    def visit_times(self) -> VisitTimes:
        self._visit_times.follow(self.zones, self.types)
        return self._visit_times

    def having(self, attributes: Mapping[str, str]) -> Bools:
        """By row."""
        return self._attributes.having(attributes, len(self))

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
            self.crowd.put_stored(row, listing.group)
            self.moved.pop(row, None)
            self.survivors.pop(row, None)
            if is_duplicate:
                self.survivors[row] = self.rows.get(listing.survivor, 0)
            if is_duplicate or listing.moved:
                self.moved[row] = listing.moved

    def put(self, place: Place, visitor_count: int, verified_count: int | None = None) -> None:
        """By default all of its visitors are verified."""
        row = self.rows.get(place.place_id) or self._add_row(place.place_id)
        verified_count = visitor_count if verified_count is None else verified_count
        if place != self.places[row]:
            self._describe(row, place)
            if self.public[row]:
                self.geometry_versions[row] = self.geometry_version = self.geometry_version + 1
        elif (visitor_count, verified_count) == (self.visitor_count[row], self.verified_count[row]):
            return  # so nothing that was worked out from it has to be again
        self._set_counts(row, visitor_count, verified_count)

    def local_minutes(self, rows: Ints, times: Ints) -> Ints:
        """At each place (B, R), at its line's time (B), as `opening` takes them."""
        zones = self.zones.take(rows)
        # A zone's offset is how far its hour of the week is from UTC's, which is zone 0.
        hours = self.time_zones.hour_of_week(np.arange(zones.max() + 1), times[:, None])
        offsets = (((hours - hours[:, :1] + 84) % 168 - 84) * 60).round().astype(np.int32)
        by_zone = offsets + (times[:, None] // clock.MINUTE).astype(np.int32)
        return by_zone.take(zones + np.arange(0, by_zone.size, by_zone.shape[1])[:, None])

    def _classify(self, *categories: str) -> tuple[int, int, int]:
        index = self.categories_index
        return index.number(categories[0]), index.set_of(categories), type_of(categories)

    def _describe(self, row: int, place: Place) -> None:
        # A copy, since a part of a message keeps the whole message in memory.
        self.places[row] = Place.FromString(place.SerializeToString())
        self.points[row], self.zones[row], self.cells[row] = self.position(place.location)
        self.degrees[row] = place.location.latitude, place.location.longitude
        self._attributes.put(row, place.attributes)
        self.min_visitors[row] = min_visitors(place)
        self.shown[row] = is_visible(0, is_hidden=place.hidden, is_own=True)

        main, category_set, kind = self._classified(place.category, *place.categories)
        self.categories_index.move_place(int(self.category_sets[row]), category_set)
        self.categories[row], self.category_sets[row], self.types[row] = main, category_set, kind
        self.appeal[row] = APPEAL[kind] * (1 if place.name else _IF_NAMELESS)
        self.chains[row] = chain_of(place.brand or _BRANCH.sub("", place.name))
        self.prominence[row] = prominence = (
            place.prominence if place.HasField("prominence") else 0.5
        )
        self.prior[row] = AVERAGE_PRIOR * _PROMINENCE_RANGE ** (prominence - 0.5)
        before, self.schedules[row] = int(self.schedules[row]), self.opening.hold(place)
        self.opening.release(before)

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
        self.worth[rows] = self.appeal[rows] * (visitors + self.prior[rows]) ** POPULARITY_POWER
        self._touch(rows)

    def _add_row(self, name: str) -> int:
        self.places.append(Place())
        row = super()._add_row(name)
        self.id_hashes[row] = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1
        return row
