"""What the two fallbacks share: weights from a user's past and the hour, and a varied list."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from wherenext.common.arrays import Array, Bools, Floats, Ints, count_earlier
from wherenext.ranking.base import EVERYTHING, REFUSED, Ranking, unordered
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.opening_table import CLOSED, OPEN, VARIES
from wherenext.ranking.place_types import USUAL_HOURS
from wherenext.ranking.votes import VoteRule, event_votes

SHORTLIST = 160  # the longest list, and room for those that variety and exact hours put back
IF_CLOSED = 1e-3
_FAINT = 1e-3  # candidates that together weigh less are far away or unwanted, and get less
MOST_REPEATS = 6

# These were chosen on NYC's and Charlotte's validation labels.
_RULE = VoteRule(decay=0.98, followed=4, hour_sharpness=4, other_hours=0.1, other_days=0.6)
_REMEMBERED = 0.05  # the weight of an item that is older than the window
_OWN_REACH_KM = 30  # where an own item weighs half
_TASTES, _TASTE_FROM, _COMMON, _TASTE_DOUBT = 6, 24, 0.02, 2

# (states, types, 24). Known hours come first, but an open bar is still not for breakfast.
_PLAUSIBLE = np.array([USUAL_HOURS] * (VARIES + 1))
_PLAUSIBLE[OPEN], _PLAUSIBLE[CLOSED] = 0.4 + USUAL_HOURS, IF_CLOSED * USUAL_HOURS


def own_weights(context: Any, km: Floats) -> Floats:
    """(B, S). Each event votes for its item: by its age, its hour and day, and what it followed."""
    slots, votes = context.visit_slot, event_votes(context, _RULE)
    count, own = context.own_row.shape
    sums = np.bincount(
        (slots + own * np.arange(count)[:, None]).ravel(), votes.ravel(), count * own
    )
    weights: Floats = (sums.reshape(count, own) + _REMEMBERED) / (1 + km / _OWN_REACH_KM)
    return weights


def tastes(catalogue: Catalogue, own_sets: Ints) -> dict[int, float]:
    """The categories that a user most favours, best first, from their items' sets, newest first.

    Each has its share of those items, over its share of the catalogue.
    """
    index, latest = catalogue.categories_index, own_sets[:_TASTE_FROM].tolist()
    counts: dict[int, int] = defaultdict(int)
    for number in latest:
        for category in index.members[number]:
            counts[category] += 1
    total = len(latest) + _TASTE_DOUBT
    lifts = {
        category: count / total / (index.place_counts[category] / len(catalogue) + _COMMON)
        for category, count in counts.items()
    }
    return {each: lifts[each] for each in sorted(lifts, key=lifts.__getitem__)[::-1][:_TASTES]}


def liking(catalogue: Catalogue, favoured: dict[int, float], sets: Ints) -> Floats:
    """A factor for each set of categories: 1, and the user's `tastes` that are in it."""
    index = catalogue.categories_index
    by_set = np.zeros(len(index.members), np.float32)
    for category, lift in favoured.items():
        by_set[index.holding(category)] += lift
    factors: Floats = by_set.take(sets) + 1
    return factors


def plausibility(states: Array, types: Ints, minutes: Ints) -> Floats:
    """How well a visit fits those local minutes, by a place's state then and its type."""
    _, type_count, day = _PLAUSIBLE.shape
    entries: Ints = (states * np.int32(type_count) + types) * day + minutes // 60 % day
    return _PLAUSIBLE.take(entries)


def shortlist(scores: Floats) -> Ints:
    """The columns of the best scores of each line, best first. Equal ones keep their order."""
    columns = np.broadcast_to(np.arange(scores.shape[1]), scores.shape)
    if scores.shape[1] > SHORTLIST:
        columns = np.sort(scores.argpartition(-SHORTLIST)[:, -SHORTLIST:])
    return pick(columns, (-pick(scores, columns)).argsort(stable=True))


def share_out(scores: Floats, total: float) -> None:
    """Shifts each line of log scores, so that its weights add up to `total`."""
    sums = np.exp(np.maximum(scores, -80)).sum(1, keepdims=True)
    scores -= np.log((sums + _FAINT) / total)


def variety(groups: Ints, is_counted: Bools, factor: float) -> Floats:
    """Log scores to add: `factor`, for each counted entry of the same group earlier in the line."""
    earlier = count_earlier(groups * 2 + is_counted)
    scores: Floats = math.log(factor) * np.minimum(earlier, MOST_REPEATS)
    return scores * is_counted


def ranking(
    context: Any, rows: Ints, scores: Floats, columns: Ints, final: Floats, limit: int
) -> Ranking:
    """`rows` and their log `scores` are (B, S + C). Those in `columns` get their `final` scores."""
    scores = scores.astype(np.float64)
    np.put_along_axis(scores, columns, final, 1)
    top = scores.max(1, keepdims=True)
    total = np.log(np.exp(np.maximum(scores - top, -50)).sum(1, keepdims=True))
    if limit == EVERYTHING:
        return unordered(rows * (scores > REFUSED / 2), scores - top - total, context)
    order = (-final).argsort(stable=True)[:, :limit]
    columns, final = pick(columns, order), pick(final, order)
    is_allowed = final > REFUSED / 2
    return Ranking(pick(rows, columns) * is_allowed, final - top - total, columns, context)


def pick(table: Array, columns: Ints) -> Array:
    picked: Array = table.take(columns + np.arange(len(table))[:, None] * table.shape[1])
    return picked
