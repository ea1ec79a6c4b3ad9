"""What strangers may learn from a place's visitors: only what enough verified people did, at
public places."""

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Bools, Ints, is_among
from wherenext.domain.distinct_users import NO_ONE
from wherenext.domain.visibility import MIN_USERS_FOR_A_PATTERN
from wherenext.ranking.catalogue import Catalogue

_LATELY_SHARE = 10  # one in so many of a place's visitors, or every large place would be busy
_NONE = np.zeros(0, np.int64)


def moves_from(catalogue: Catalogue, row: int) -> tuple[Ints, Ints]:
    """The places that people go on to, and at least how many went to each."""
    if not _has_enough(catalogue, row):
        return _NONE, _NONE
    rows, people = catalogue.crowd.went_next(row)
    shown = (people >= MIN_USERS_FOR_A_PATTERN) & catalogue.public.take(rows)
    return rows[shown], people[shown]


def shared_visitors(catalogue: Catalogue, row: int, rows: Ints) -> Ints:
    """At least how many went both to the place and to each of `rows`, or else 0."""
    at = np.flatnonzero(_has_enough(catalogue, rows) & _has_enough(catalogue, row))
    if not len(at):
        return np.zeros(len(rows), np.int64)
    samples = catalogue.crowd.verified
    theirs = [samples.get(other, NO_ONE).members for other in rows[at].tolist()]
    is_shared = is_among(np.concatenate(theirs), samples.get(row, NO_ONE).members)
    counts = np.bincount(at.repeat(list(map(len, theirs)))[is_shared], minlength=len(rows))
    return counts * (counts >= MIN_USERS_FOR_A_PATTERN)


def is_popular_lately(catalogue: Catalogue, row: int, now: int) -> bool:
    """By the week up to that moment."""
    crowd = catalogue.crowd
    if (sampled := len(crowd.verified.get(row, NO_ONE).members)) < MIN_USERS_FOR_A_PATTERN:
        return False
    people = crowd.recent_visitors(row, (now - clock.WEEK) // clock.SECOND, now // clock.SECOND)
    return people >= MIN_USERS_FOR_A_PATTERN and people * _LATELY_SHARE >= sampled


def _has_enough(catalogue: Catalogue, rows: int | Ints) -> Bools:
    has: Bools = catalogue.verified_count[rows] >= MIN_USERS_FOR_A_PATTERN
    return has & catalogue.public[rows]
