"""What is asked of a Recommend model, in the catalogue's rows."""

from dataclasses import dataclass

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Bools, Ints
from wherenext.ranking.catalogue import Catalogue, Position
from wherenext.ranking.history import History
from wherenext.ranking.recommend.past import NO_INTERACTIONS, Interactions


@dataclass(frozen=True, slots=True)
class Filters:
    category_sets: Bools | None = None  # for each of the catalogue's, whether it is wanted
    excluded: Ints | None = None  # rows, ascending; at least one
    centre: geo.Point = (0, 0, 0)
    radius_meters: float = 0

    @property
    def is_narrow(self) -> bool:
        """Whether few of a pool's places may pass."""
        return bool(self.radius_meters) or self.category_sets is not None

    def passes(self, catalogue: Catalogue, rows: Ints) -> Bools:
        passing = np.zeros(len(rows), bool)
        passing[self.passing(catalogue, rows)] = True
        return passing

    def passing(self, catalogue: Catalogue, rows: Ints) -> Ints:
        """Indices of `rows`. The cheapest test is first, and each later one sees what is left."""
        if self.category_sets is None:
            left = np.arange(len(rows))
        else:
            left = self.category_sets.take(catalogue.category_sets.take(rows)).nonzero()[0]
        if self.radius_meters:
            km = geo.chord_km(catalogue.points.take(rows[left], axis=0), np.array(self.centre))
            left = left[km <= geo.chord_of_surface(self.radius_meters)]
        if self.excluded is not None:
            found = self.excluded[:-1].searchsorted(rows[left])
            left = left[self.excluded[found] != rows[left]]
        return left


@dataclass(slots=True)
class RecommendInput:
    user: int  # in the model's vocabulary; 0 for someone new
    history: History  # of check-ins
    time: int
    timed: bool = False  # "where at `time`", not "where next, from `time` on"
    here: Position | None = None  # None: at the last check-in
    weather: int | None = None  # None: as observed
    filters: Filters | None = None
    limit: int = 10
    interactions: Interactions = NO_INTERACTIONS
