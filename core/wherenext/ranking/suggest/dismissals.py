"""What the places that a user has dismissed take from their suggestions."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from wherenext.ranking.suggest.catalogue import PhraseCatalogue


class Dismissals(NamedTuple):
    places: frozenset[int] = frozenset()  # in the catalogue of places
    phrases: frozenset[int] = frozenset()  # the names and brands that have no other place


NO_DISMISSALS = Dismissals()


def dismissals(phrases: PhraseCatalogue, dismissed: Iterable[int]) -> Dismissals:
    """Only public places count, or a vanished query would give away a private one's name."""
    if not (places := frozenset(dismissed)):
        return NO_DISMISSALS
    names = Counter(map(phrases.name_of, places))
    brands = Counter(it.row for place in places for it in phrases.labels_of(place) if it.is_brand)
    emptied = (
        row
        for row in names.keys() | brands.keys()
        if row
        and names[row] == phrases.place_counts[row]
        and brands[row] == sum(phrases.labels_at(row).values())
    )
    return Dismissals(places, frozenset(emptied))
