"""The public places around a point, so that no request costs a pass over the whole catalogue."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.ranking.base import FAR_KM
from wherenext.ranking.catalogue import Catalogue

SMALL_CATALOGUE = 8192  # up to here, every place counts as nearby

_AXIS = 256  # cubes along each axis; a cube's number is never 0
_AROUND = [(x * _AXIS + y) * _AXIS + z for x, y, z in product((-1, 0, 1), repeat=3)]
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Area:
    """It is replaced when one of its places appears, goes, moves or is renamed."""

    rows: Ints  # ascending
    catalogue: Catalogue

    @cached_property
    def points(self) -> Floats:
        return self.catalogue.points.take(self.rows, axis=0)


class SpatialIndex:
    """Space is cut into cubes of FAR_KM. An area is a cube and the 26 around it."""

    def __init__(self, catalogue: Catalogue, small: float = SMALL_CATALOGUE) -> None:
        self._catalogue, self._small, self._geometry_version = catalogue, small, -1
        self._cube_of = _NONE  # by row; 0 for a place that is not public
        self._members: dict[int, Ints] = defaultdict(lambda: _NONE)
        self._areas: dict[int, Area] = {}
        self._nowhere = Area(_NONE, catalogue)
        self._everywhere: tuple[int, Area] | None = None

    @property
    def is_small(self) -> bool:
        return len(self._catalogue) <= self._small

    def everywhere(self) -> Area:
        catalogue = self._catalogue
        if self._everywhere is None or self._everywhere[0] != catalogue.geometry_version:
            self._everywhere = (
                catalogue.geometry_version,
                Area(np.flatnonzero(catalogue.public), catalogue),
            )
        return self._everywhere[1]

    def around(self, point: Floats) -> Area:
        """Holds every public place within FAR_KM."""
        if self.is_small:
            return self.everywhere()
        if self._geometry_version != self._catalogue.geometry_version:
            self._follow()
        cube = int(_cubes(*point.tolist()))
        if cube not in self._areas:
            nearby = [self._members.get(cube + step, _NONE) for step in _AROUND]
            if not any(map(len, nearby)):
                return self._nowhere  # not kept by cube, since callers can name any position
            self._areas[cube] = Area(np.sort(np.concatenate(nearby)), self._catalogue)
        return self._areas[cube]

    def _follow(self) -> None:
        catalogue = self._catalogue
        rows = np.flatnonzero(catalogue.geometry_versions > max(self._geometry_version, 0))
        self._cube_of = np.pad(self._cube_of, (0, len(catalogue.public) - len(self._cube_of)))
        before = self._cube_of[rows]
        after = _cubes(*catalogue.points[rows].T).astype(np.int64) * catalogue.public[rows]
        for change, cubes in ((np.setdiff1d, before), (np.union1d, after)):
            for cube, some in _grouped(cubes, rows):
                self._members[cube] = change(self._members[cube], some)
                for step in _AROUND:
                    self._areas.pop(cube + step, None)
        self._cube_of[rows], self._geometry_version = after, catalogue.geometry_version


def _cubes(x: Floats, y: Floats, z: Floats) -> Floats:
    """Takes numbers or arrays."""
    return ((x // FAR_KM + _AXIS // 2) * _AXIS + y // FAR_KM) * _AXIS + z // FAR_KM


def _grouped(cubes: Ints, rows: Ints) -> Iterator[tuple[int, Ints]]:
    order = cubes.argsort()
    distinct, starts = np.unique(cubes[order], return_index=True)
    groups = zip(distinct.tolist(), np.split(rows[order], starts)[1:], strict=True)
    return ((cube, some) for cube, some in groups if cube)
