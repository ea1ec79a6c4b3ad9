"""Finds enough candidates for a list to be full after its filters, its rules and its earlier pages.

The rows that these functions take and give are ascending.
"""

from collections.abc import Callable

import numpy as np

from wherenext.common.arrays import Bools, Floats, Ints, is_among
from wherenext.ranking.base import FAR_KM, union
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.opening_table import CLOSED, OPEN
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.spatial_index import SpatialIndex

_MOST_ROUNDS = 4


def listable(
    catalogue: Catalogue, request: RecommendInput, rows: Ints, exact: bool = False
) -> Ints:
    """Unless `exact`, it keeps those that are closed on that date alone, which is slow to tell."""
    rules, page = request.rules, request.page
    if rules.only_open:
        rows = rows.compress(catalogue.schedules.take(rows) > 0)
    if request.filters:
        rows = rows.take(request.filters.passing(catalogue, rows))
    if page and len(page.listed):
        rows = rows.compress(~page.has_listed(catalogue, rows))
        if rules.max_per_brand:
            listed = page.times_listed(chains := catalogue.chains.take(rows))
            rows = rows.compress((listed < rules.max_per_brand) | (chains == 0))
    if (rules.only_open or rules.minds_hours) and len(catalogue.opening):
        rows = rows.compress(~_is_shut(catalogue, request, rows, exact))
    return rows


def has_enough(catalogue: Catalogue, request: RecommendInput, rows: Ints) -> bool:
    """With as many to spare, since the ranker may think little of the last of them."""
    needed, most = 2 * (request.cut_to or request.limit) + 10, request.rules.max_per_brand
    for some in (rows[: 4 * needed], rows) if len(rows) > 8 * needed else (rows,):
        chains = np.sort(catalogue.chains.take(listable(catalogue, request, some, exact=True)))
        is_surplus = (chains[most:] == chains[: -most or None]) & (chains[most:] > 0)
        if len(chains) - (np.count_nonzero(is_surplus) if most else 0) >= needed:
            return True
    return False


def passing_rows(
    catalogue: Catalogue, spatial_index: SpatialIndex, request: RecommendInput, here: Floats
) -> tuple[Ints, Ints | None]:
    """The listable places in the area. If they are too few, also all that are listable."""
    nearby = listable(catalogue, request, spatial_index.around(here).rows)
    is_within_area = request.filters and request.filters.reach_km(here) <= FAR_KM
    if is_within_area or spatial_index.is_small or has_enough(catalogue, request, nearby):
        return nearby, None
    return nearby, listable(catalogue, request, spatial_index.everywhere().rows)


def enough_of(
    catalogue: Catalogue, request: RecommendInput, rows: Ints, choose: Callable[[Ints], Ints]
) -> Ints:
    """`choose` takes the best of listable rows. Where those are closed for the day, or all of a few
    chains, it gets to choose again."""
    chosen = best = choose(rows)
    for attempt in range(_MOST_ROUNDS):
        if len(best) == len(rows) or has_enough(catalogue, request, chosen):
            break
        if not attempt:
            rows = listable(catalogue, request, rows, exact=True)
        if most := request.rules.max_per_brand:
            usable = listable(catalogue, request, chosen, exact=True)
            chains, counts = np.unique(catalogue.chains.take(usable), return_counts=True)
            full = chains[(counts >= most) & (chains > 0)]
            rows = rows.compress(~is_among(catalogue.chains.take(rows), full))
        chosen = union([chosen, best := choose(rows)])
    return chosen


def with_boosted(request: RecommendInput, rows: Ints) -> Ints:
    return union([rows, request.boosts.rows]) if request.boosts else rows


def _is_shut(catalogue: Catalogue, request: RecommendInput, rows: Ints, exact: bool) -> Bools:
    is_shut = np.zeros(len(rows), bool)
    if len(known := (lines := catalogue.schedules.take(rows)).nonzero()[0]):
        minutes = catalogue.local_minutes(rows.take(known)[None], np.array([request.time]))[0]
        table = catalogue.opening
        states = (table.states if exact else table.weekly_states)(lines.take(known), minutes)
        is_shut[known] = states != OPEN if exact and request.rules.only_open else states == CLOSED
    return is_shut
