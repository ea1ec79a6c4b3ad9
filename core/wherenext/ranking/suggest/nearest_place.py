"""Where the places of each name are, within one area."""

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Floats, Ints


class NearestPlaceIndex:
    def __init__(self, places: Ints, names: Ints, points: Floats) -> None:
        """`names` are the places' phrase rows, and `points` the catalogue's."""
        order = names.argsort(stable=True)
        self.names, firsts, counts = np.unique(names[order], return_index=True, return_counts=True)
        # A last entry, at the Earth's centre, stands for every name that is not here.
        self._firsts, self._counts = np.append(firsts, len(places)), np.append(counts, 1)
        self._names = np.append(self.names, np.iinfo(np.int64).max)
        self._places = np.append(places[order], 0)
        self._points = points[self._places]

    def nearest_place(self, row: int, point: Floats) -> int:
        """0 if none here bears the name."""
        if self._names[found := self._names.searchsorted(row)] != row:
            return 0
        first = self._firsts[found]
        return int(
            self._places[first + (self._points[first:][: self._counts[found]] @ point).argmax()]
        )

    def nearest_km(self, rows: Ints, points: Floats, otherwise: Floats) -> Floats:
        """From each point (B, 3) to the nearest place of each name (G, R): (B, R)."""
        found = self._names.searchsorted(rows)
        found[self._names[found] != rows] = -1
        counts = self._counts[found]
        ends = counts.cumsum(1)
        starts = ends - counts
        offsets = self._firsts[found] - starts
        products = []
        for line, some in enumerate(points.reshape(len(rows), -1, 3)):
            entries = offsets[line].repeat(counts[line]) + np.arange(ends[line, -1])
            each = some @ self._points.take(entries, axis=0).T
            products.append(np.maximum.reduceat(each, starts[line], 1))
        return np.where(found < 0, otherwise, geo.chord_of_product(np.concatenate(products)))
