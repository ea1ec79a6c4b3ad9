"""How alike two places are, with no model."""

import math
from typing import NamedTuple

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.ranking import counting
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.patterns import shared_visitors
from wherenext.ranking.place_groups import Group, PlaceGroups, best_first, merits
from wherenext.ranking.place_types import IS_UNWANTED

# What each adds to a likeness, at most.
_MAIN_CATEGORY, _CATEGORIES, _TYPE, _CHAIN = 0.5, 1.0, 0.15, 0.3
_ATTRIBUTES, _VISITORS = 0.4, 1.5
_LEAST, _LIKENESS_POWER = 0.05, 2
_MOST_CATEGORIES = 4  # of one place, whose places are fetched


class Alike(NamedTuple):
    rows: Ints
    likeness: Floats

    def weights(self, catalogue: Catalogue, point: Floats) -> Floats:
        return self.likeness**_LIKENESS_POWER * merits(catalogue, self.rows, point)


def groups_like(catalogue: Catalogue, groups: PlaceGroups, row: int) -> list[Group]:
    """Its categories, the main one and then the rarest, and its brand."""
    index, main = catalogue.categories_index, catalogue.categories[row]
    categories = sorted(
        index.members[catalogue.category_sets[row]],
        key=lambda category: (category != main, index.place_counts[category]),
    )
    found = list(map(groups.of_category, categories[:_MOST_CATEGORIES]))
    if catalogue.places[row].brand:
        found.append(groups.sharing("chains", row))
    return found or [groups.sharing("category_sets", row)]  # the others without a category


def most_alike(catalogue: Catalogue, row: int, point: Floats, count: int, rows: Ints) -> Ints:
    """The best of `rows` by kind alone, for someone at that point. Ascending, if they are."""
    rows = rows.compress(rows != row)
    if len(rows) <= count:
        return rows
    weights = Alike(rows, _likeness_of_kind(catalogue, row, rows)).weights(catalogue, point)
    return rows.take(np.sort(best_first(catalogue, rows, weights, count)))


def compared(catalogue: Catalogue, row: int, rows: Ints) -> Alike:
    """It reads each place, so it is for a short list."""
    likeness = _likeness_of_kind(catalogue, row, rows) + _likeness_in_detail(catalogue, row, rows)
    return Alike(rows, likeness)


def has_broad_type(catalogue: Catalogue, row: int) -> bool:
    """Whether its type says something: a ramen bar is like a bistro; no bank is like a church."""
    return bool(catalogue.types[row]) and not IS_UNWANTED[catalogue.types[row]]


def _likeness_of_kind(catalogue: Catalogue, row: int, rows: Ints) -> Floats:
    """By categories, of which a rare one says more, by broad type and by brand or name."""
    index = catalogue.categories_index
    rarities = {
        category: math.log(1 + len(catalogue) / index.place_counts[category])
        for category in index.members[catalogue.category_sets[row]]
    }
    total = sum(rarities.values())
    shares = {category: _CATEGORIES * rarity / total for category, rarity in rarities.items()}
    likeness = counting.liking(catalogue, shares, catalogue.category_sets.take(rows)) - 1 + _LEAST
    for column, weight in (
        (catalogue.categories, _MAIN_CATEGORY),
        (catalogue.types, _TYPE * has_broad_type(catalogue, row)),
        (catalogue.chains, _CHAIN),
    ):
        if column[row]:
            likeness += np.float32(weight) * (column.take(rows) == column[row])
    return likeness


def _likeness_in_detail(catalogue: Catalogue, row: int, rows: Ints) -> Floats:
    """What attributes and shared visitors add."""
    visitors = np.sqrt(catalogue.verified_count[row] * catalogue.verified_count.take(rows))
    likeness: Floats = _VISITORS * shared_visitors(catalogue, row, rows) / np.maximum(visitors, 1)
    if attributes := set(catalogue.places[row].attributes.items()):
        theirs = (catalogue.places[other].attributes.items() for other in rows.tolist())
        shared = np.array([len(attributes.intersection(each)) for each in theirs])
        likeness += _ATTRIBUTES * shared / len(attributes)
    return likeness


def shared_category(catalogue: Catalogue, row: int, other: int) -> str:
    """The first of the other's categories that the place has too, or else ""."""
    index, place = catalogue.categories_index, catalogue.places[other]
    ours = index.members[catalogue.category_sets[row]]
    if set(ours).isdisjoint(index.members[catalogue.category_sets[other]]):
        return ""
    return next(each for each in (place.category, *place.categories) if index.number(each) in ours)


def share_a_brand(catalogue: Catalogue, row: int, other: int) -> bool:
    places = catalogue.places
    are_branded = bool(places[row].brand and places[other].brand)
    return are_branded and bool(catalogue.chains[row] == catalogue.chains[other])
