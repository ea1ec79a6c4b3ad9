"""The categories and brands of public places: phrases that stand for many places at once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from wherenext.domain.text import tidy
from wherenext.ranking.place_types import type_of
from wherenext.v1.resources_pb2 import Place


class Label(NamedTuple):
    row: int  # of its phrase
    is_brand: bool
    text: str  # as a place spells it
    place_type: int


class Labels:
    def __init__(self, row_of: Callable[[str], int]) -> None:
        self._row_of = row_of
        self._places: dict[int, Counter[Label]] = defaultdict(Counter)  # by phrase
        self._shared = lru_cache(maxsize=16_384)(self._labels)  # so that places share the tuples

    def of(self, place: Place) -> tuple[Label, ...]:
        """One for each phrase."""
        return self._shared(place.brand, place.category, *place.categories)

    def count(self, labels: Iterable[Label], change: int) -> None:
        for label in labels:
            places = self._places[label.row]
            places[label] += change
            if not places[label]:
                del places[label]

    def commonest(self, row: int) -> Label | None:
        """A category before a brand, and then the spelling that most places have."""
        places = self._places.get(row)
        return min(places, key=lambda it: (it.is_brand, -places[it], it)) if places else None

    def at(self, row: int) -> Mapping[Label, int]:
        return self._places.get(row, {})

    def category_size(self, row: int) -> int:
        """How many public places have it as a category."""
        return sum(count for it, count in self.at(row).items() if not it.is_brand)

    def _labels(self, brand: str, *categories: str) -> tuple[Label, ...]:
        place_type = type_of(categories)
        labels = [Label(self._row_of(brand), True, brand, place_type)]
        labels += [Label(self._row_of(c), False, c, type_of([c]) or place_type) for c in categories]
        return tuple({label.row: label for label in labels if label.row}.values())


def shown_text(label: Label) -> str:
    """The open taxonomies write `fast_food`."""
    return tidy(label.text if label.is_brand else label.text.replace("_", " ")) or label.text
