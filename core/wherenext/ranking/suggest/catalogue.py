"""Everything that can be suggested, one row for each folded text."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wherenext.common.arrays import Bools, Floats, Ints
from wherenext.domain.text import TOKENS, fold, tokens
from wherenext.domain.visibility import is_visible
from wherenext.ranking.base import FAR_KM, Items
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.spatial_index import Area, SpatialIndex
from wherenext.ranking.suggest.labels import Label, Labels, shown_text
from wherenext.ranking.suggest.match_cache import MatchCache
from wherenext.ranking.suggest.nearest_place import NearestPlaceIndex
from wherenext.ranking.suggest.prefix_index import PrefixIndex

UNKNOWN_KM = -1.0


class _Listing(NamedTuple):
    """What one place adds to the phrases: the rows of its texts."""

    name: int = 0
    category: int = 0
    hidden_name: int = 0
    labels: tuple[Label, ...] = ()


_UNLISTED = _Listing()


class PhraseCatalogue(Items):
    """Public: public places' names, categories and brands, and what enough users searched for.

    A timeline adds its users' own queries, which are not public. Serving never does: see
    wherenext.ranking.suggest.own_phrases.
    """

    _columns = (*Items._columns, "searcher_count", "visitor_count", "categories", "tokens")
    _columns += ("names_a_place", "place_counts", "best_places", "types", "category_sets")
    _columns += ("category_sizes", "is_label")

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        self.catalogue, self.spatial_index = catalogue, SpatialIndex(catalogue)
        self.keys = [""]
        self.searcher_count = np.zeros(1, np.int64)  # 0 while the query is not public
        self.visitor_count = np.zeros(1, np.int64)  # summed over the places of that name
        self.categories = np.zeros(1, np.int64)  # the row of its category, if it has or is one
        self.tokens = np.zeros((1, TOKENS), np.int16)
        self.names_a_place = np.zeros(1, bool)  # it is the name of a public place
        self.is_label = np.zeros(1, bool)  # it is a category or a brand of one
        self.place_counts = np.zeros(1, np.int32)  # of public places of that name
        self.category_sizes = np.zeros(1, np.float32)  # likewise of that category
        self.best_places = np.zeros(1, np.int32)  # the most popular of them, or 0
        # As in the catalogue: those of the category that it is, or else of its best place.
        self.types = np.zeros(1, np.int32)
        self.category_sets = np.zeros(1, np.int32)
        self.searched: dict[str, int] = {}  # public queries: distinct users, by spelling
        self._banned: set[int] = set()
        self._spellings: dict[int, set[str]] = defaultdict(set)
        self._listings: dict[int, _Listing] = {}
        # By phrase: the places that have it as their name, and as their hidden name.
        self._named: dict[int, set[int]] = defaultdict(set)
        self._hidden: dict[int, set[int]] = defaultdict(set)
        self._labels = Labels(self.row)
        self._index = PrefixIndex()
        self._matches = MatchCache()
        self._indexes: WeakKeyDictionary[Area, NearestPlaceIndex] = WeakKeyDictionary()
        self._catalogue_revision = 0

    def row(self, text: str) -> int:
        key = fold(text)
        return self.rows.get(key) or (self._add_row(key) if key else 0)

    def rows_of(self, texts: Iterable[str]) -> list[int]:
        return list(map(cache(self.row), texts))

    def set_searcher_count(self, text: str, user_count: int) -> None:
        """`text` is a folded query or an exact spelling."""
        if is_visible(user_count):
            self.searched[text] = user_count
            self._spellings[self.row(text)].add(text)
        elif self.searched.pop(text, None):
            self._spellings[self.row(text)].discard(text)
        else:
            return
        self._recompute(self.row(text))

    def set_banned(self, text: str, is_banned: bool) -> None:
        """A banned phrase is suggested to no one, whoever typed it and whatever it names."""
        if row := self.row(text):
            (self._banned.add if is_banned else self._banned.discard)(row)
            self._recompute(row)

    def follow_catalogue(self) -> None:
        catalogue = self.catalogue
        if self._catalogue_revision == catalogue.revision:
            return
        affected: set[int] = set()
        for place in catalogue.changed_since(self._catalogue_revision).tolist():
            before, after = self._listings.get(place, _UNLISTED), self._listing(place)
            self._listings[place] = after
            for places, old, new in (
                (self._named, before.name, after.name),
                (self._hidden, before.hidden_name, after.hidden_name),
            ):
                if old:
                    places[old].discard(place)
                if new:
                    places[new].add(place)
                affected.update((old, new))
            if before.labels != after.labels:
                self._labels.count(before.labels, -1)
                self._labels.count(after.labels, 1)
                affected.update(label.row for label in (*before.labels, *after.labels))
        for row in affected - {0}:
            self._recompute(row)
        self._catalogue_revision = catalogue.revision

    def matches(self, prefix: str, with_typos: bool) -> Ints:
        """Two lines: the public rows that match, ascending, and each one's kind of match."""
        if (found := self._matches.get(prefix, with_typos)) is None:
            kinds = self._index.find(prefix, with_typos)
            found = np.array([list(kinds), list(kinds.values())], np.int32)
            found = found[:, found[0].argsort()]
            found = found[:, self.public[found[0]]].copy()
            self._matches.put(prefix, with_typos, found)
        return found

    def warm_up(self) -> None:
        """Finds the matches of each first letter, which in a large catalogue take the longest."""
        self.follow_catalogue()
        for letter in {key[:1] for key in self.keys}:
            self.matches(letter, with_typos=False)

    def nearest_km(self, rows: Ints, points: Floats) -> Floats:
        """From each point (..., B, 3) to the nearest place of each name (G, R): (..., B, R).

        UNKNOWN_KM without such a place, or from the Earth's centre. Past FAR_KM it is not exact.
        """
        flat = points.reshape(-1, 3)
        km = np.full((len(flat), rows.shape[1]), UNKNOWN_KM)
        by_area = defaultdict(list)
        for index in np.nonzero(flat.any(1))[0].tolist():
            by_area[self.spatial_index.around(flat[index])].append(index)
        for area, indices in by_area.items():
            at = np.array(indices)
            names = rows if len(rows) == 1 else rows[at % len(rows)]
            otherwise = np.where(self.names_a_place[names], FAR_KM, UNKNOWN_KM)
            km[at] = self._index_of(area).nearest_km(names, flat[at], otherwise)
        return km.reshape(*points.shape[:-1], -1)

    def are_nearby(self, rows: Ints, point: Floats) -> Bools:
        """Names of places in the point's area, and phrases that name no place."""
        is_local = np.zeros(len(self), bool)
        is_local[self._index_of(self.spatial_index.around(point)).names] = True
        return is_local[rows] | ~self.names_a_place[rows] | (not point.any())

    def nearest_place(self, row: int, point: Floats, but: frozenset[int] = frozenset()) -> int:
        """The catalogue's row, or 0. From an unknown point, the most popular place."""
        if not (named := self._named.get(row)):
            return 0
        is_known = point[0] or point[2]
        if is_known and len(named) > 1:
            place = self._index_of(self.spatial_index.around(point)).nearest_place(row, point)
        else:
            place = int(self.best_places[row])
        if place and place not in but:
            return place
        catalogue, places = self.catalogue, np.array(sorted(named - but), np.int64)
        if is_known:
            merits = catalogue.points[places] @ point
        else:
            merits = catalogue.visitor_count[places] + catalogue.prior[places]
        return int(places[merits.argmax()]) if len(places) else 0

    def name_of(self, place: int) -> int:
        """0 unless the place is public."""
        return self._listings.get(place, _UNLISTED).name

    def places_named(self, rows: Ints) -> Ints:
        """The public places that bear any of those names, ascending."""
        counts = self.place_counts.take(rows)
        branches = chain(*(self._named[row] for row in rows[counts > 1].tolist()))
        return np.sort(
            np.append(self.best_places[rows[counts == 1]], np.fromiter(branches, np.int32))
        )

    def labels_at(self, row: int) -> Mapping[Label, int]:
        """The brands and categories that it is, and how many public places have each."""
        return self._labels.at(row)

    def labels_of(self, place: int) -> tuple[Label, ...]:
        return self._listings.get(place, _UNLISTED).labels

    def public_spelling(self, row: int) -> str | None:
        """Of a label, or one that enough users typed. None if it has only its folded form."""
        if label := self._labels.commonest(row):
            return shown_text(label)
        spellings = self._spellings.get(row, set()) - {self.keys[row]}
        return max(spellings, key=lambda text: (self.searched[text], text), default=None)

    def _add_row(self, name: str) -> int:
        row = super()._add_row(name)
        self.keys.append(name)
        self.tokens[row], self.shown[row] = tokens(name), True
        self._touch(row)
        return row

    def _listing(self, row: int) -> _Listing:
        place = self.catalogue.places[row]
        if self.catalogue.public[row]:
            name, category = self.row(place.name), self.row(place.category)
            return _Listing(name, category, labels=self._labels.of(place))
        return _Listing(hidden_name=self.row(place.name)) if place.hidden else _UNLISTED

    def _recompute(self, row: int) -> None:
        """Works out a phrase's counts, category and visibility again."""
        catalogue, named = self.catalogue, list(self._named.get(row, ()))
        label, visitors = self._labels.commonest(row), catalogue.visitor_count[named]
        popularity = (visitors + catalogue.prior[named]).tolist()
        self.best_places[row] = best = max(zip(popularity, named, strict=True), default=(0, 0))[1]
        self.searcher_count[row] = self.searched.get(self.keys[row], 0)
        self.visitor_count[row], self.place_counts[row] = visitors.sum(), len(named)
        self.names_a_place[row], self.is_label[row] = bool(named), bool(label)
        self.categories[row] = self._listings.get(best, _UNLISTED).category
        self.types[row] = label.place_type if label else catalogue.types[best]
        self.category_sets[row] = catalogue.category_sets[best]
        self.category_sizes[row] = self._labels.category_size(row) if label else 0
        if label and not label.is_brand:
            self.categories[row] = row
            self.category_sets[row] = catalogue.categories_index.set_of([label.text])
        # A hidden place's name is hidden too, unless something public bears the same name.
        is_listed = bool(named or label)
        is_hidden = bool(self._hidden.get(row)) and not is_listed
        is_banned, searchers = row in self._banned, int(self.searcher_count[row])
        self.shown[row] = is_visible(searchers, is_hidden=is_hidden or is_banned, is_own=True)
        public = not is_banned and (is_listed or is_visible(searchers, is_hidden=is_hidden))
        if public != self.public[row]:
            self.public[row] = public
            self._index.add(self.keys[row], row)
            self._matches.revise(self.keys[row], row, public)
        self._touch(row)

    def _index_of(self, area: Area) -> NearestPlaceIndex:
        if area not in self._indexes:
            names = np.fromiter(map(self.name_of, area.rows.tolist()), np.int64, len(area.rows))
            self._indexes[area] = NearestPlaceIndex(
                area.rows[names > 0], names[names > 0], self.catalogue.points
            )
        return self._indexes[area]
