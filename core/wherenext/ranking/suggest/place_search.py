"""The places that a whole query asks for. This is all that Recommend uses of the search index."""

import re
from functools import lru_cache
from itertools import chain

import numpy as np

from wherenext.common.arrays import Ints, is_among
from wherenext.domain.text import NO_MATCH, fold, match, word_starts
from wherenext.ranking.base import union
from wherenext.ranking.catalogue import Catalogue, chain_of
from wherenext.ranking.place_groups import Group, Members
from wherenext.ranking.spatial_index import Area
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.labels import Label
from wherenext.v1.resources_pb2 import Place

_PART_OF_A_NAME = 0.1  # the strength of "Park Dental" for "park", where a park has 1
_FILLER = re.compile(" (near me|nearby|open now)$")
_folded = lru_cache(maxsize=16_384)(fold)


@lru_cache(maxsize=4096)
def search_key(query: str) -> str:
    return _FILLER.sub("", fold(query))


def answers(place: Place, key: str) -> bool:
    """Whether its name, its brand or a category has the key's words, whole and in a row."""
    as_name, as_category = _prefixes(key)
    return (
        _has(place.name, as_name)
        or _has(place.brand, as_name)
        or any(
            _has(category, prefix)
            for category in (place.category, *place.categories)
            for prefix in as_category
        )
    )


class PlaceSearch:
    def __init__(self, phrases: PhraseCatalogue) -> None:
        self._phrases = phrases

    def is_withheld(self, query: str) -> bool:
        """Whether it is banned, or names only hidden places."""
        phrases = self._phrases
        phrases.follow_catalogue()
        rows = (phrases.rows.get(key) for key in (_folded(query), search_key(query)))
        return any(row and not phrases.shown[row] for row in rows)

    def group(self, key: str) -> Group:
        """The places that answer it."""
        return Group(("search", key), lambda area: self._find(key, area))

    def _find(self, key: str, area: Area) -> Members:
        phrases, catalogue = self._phrases, self._phrases.catalogue
        phrases.follow_catalogue()
        as_name, as_category = _prefixes(key)
        names = phrases.matches(as_name, with_typos=False)[0]
        others = phrases.matches(as_category[-1], with_typos=False)[0]
        named = phrases.places_named(names)
        named = named[is_among(named, area.rows)]
        exact = phrases.places_named(names[names == phrases.rows.get(key, 0)])

        labels = self._labels(names) + [it for it in self._labels(others) if not it.is_brand]
        labelled = _labelled(catalogue, labels, area)
        rows = union([named, labelled])
        is_whole = is_among(rows, exact) | is_among(rows, labelled)
        return Members(rows.astype(np.int32), np.where(is_whole, np.float32(1), _PART_OF_A_NAME))

    def _labels(self, rows: Ints) -> list[Label]:
        phrases = self._phrases
        return list(chain(*map(phrases.labels_at, rows[phrases.is_label[rows]].tolist())))


def _labelled(catalogue: Catalogue, labels: list[Label], area: Area) -> Ints:
    """Only a query that matches a category or a brand costs a pass over the area."""
    if not labels:
        return area.rows[:0]
    index = catalogue.categories_index
    sets = index.holding_any({index.number(it.text) for it in labels if not it.is_brand})
    holds = sets.take(catalogue.category_sets.take(area.rows))
    if chains := sorted({chain_of(it.text) for it in labels if it.is_brand}):
        holds |= is_among(catalogue.chains.take(area.rows), np.array(chains))
    return area.rows[holds]


@lru_cache(maxsize=4096)
def _prefixes(key: str) -> tuple[str, tuple[str, ...]]:
    """What a name must have, and what a category may: "bars" asks for a "Bar"."""
    # A space ends the last word, except in scripts where the next character may start another.
    if len(word_starts(key[-1] + "x", 1)) > 1:
        return key, (key,)
    return key + " ", (key + " ", (key[:-1] if key[1:].endswith("s") else key + "s") + " ")


def _has(text: str, prefix: str) -> bool:
    return bool(text) and match(_folded(text), prefix, with_typos=False) != NO_MATCH
