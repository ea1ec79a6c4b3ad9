"""Why a place is listed: the first fact that is true of it, in this order."""

from enum import IntEnum
from functools import lru_cache

import numpy as np

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.ranking.base import Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.opening_table import OPEN

_NEARBY_METERS = 2000
_POPULAR_FROM = 5  # visitors
_WELL_KNOWN_FROM = 0.8  # prominence


class Reason(IntEnum):
    VISITS, VISITED, FAMILIAR, POPULAR, WELL_KNOWN, OPEN, DISTANCE, NONE = range(8)


# For a place that is nearby, and for any other.
_WORDS = {
    Reason.VISITS: ("{} of your latest check-ins were here",) * 2,
    Reason.VISITED: ("You have been here before",) * 2,
    Reason.FAMILIAR: ("Nearby, and a kind of place you go to", "A kind of place you go to"),
    Reason.POPULAR: ("Popular nearby", "Popular"),
    Reason.WELL_KNOWN: ("Nearby, and well known", "Well known"),
    Reason.OPEN: ("Nearby, and open", "Open"),
    Reason.DISTANCE: ("Nearby", "About {:,} km away"),
    Reason.NONE: ("Somewhere to try",) * 2,
}


def reasons(
    catalogue: Catalogue, ranking: Ranking, meters: Floats, states: Array
) -> tuple[Ints, Ints, Array]:
    """The arguments of `in_words` for each entry (B, k). `meters` are NaN where unknown."""
    context, rows = ranking.context, ranking.rows
    slots = np.where(context.visit_real, context.visit_slot, -1)
    visits = (slots[:, None] == ranking.columns[..., None]).sum(2)
    categories = catalogue.categories[rows]
    holds = np.ones((len(Reason), *rows.shape), bool)
    holds[Reason.VISITS] = visits > 1
    holds[Reason.VISITED] = ranking.columns < context.own_row.shape[1]
    holds[Reason.FAMILIAR] = (context.own_category[:, None] == categories[..., None]).any(2)
    holds[Reason.FAMILIAR] &= categories > 0
    holds[Reason.POPULAR] = catalogue.visitor_count[rows] >= _POPULAR_FROM
    holds[Reason.WELL_KNOWN] = catalogue.prominence[rows] >= _WELL_KNOWN_FROM
    holds[Reason.OPEN] = states == OPEN
    holds[Reason.DISTANCE] = meters >= 0
    first = holds.argmax(0)
    numbers = np.where(first == Reason.DISTANCE, (meters / 1000).round(), visits)
    return first, numbers.astype(np.int64), meters <= _NEARBY_METERS


@lru_cache(maxsize=1024)
def in_words(reason: Reason, number: int, is_near: bool) -> str:
    return _WORDS[reason][not is_near].format(number)
