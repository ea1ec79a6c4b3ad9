"""What strangers may learn from a place's visitors: only what enough verified people did, at
public places."""

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Bools, Ints, is_among
from wherenext.domain.distinct_users import NO_ONE, Sample
from wherenext.domain.visibility import MIN_USERS_FOR_A_PATTERN
from wherenext.ranking.catalogue import Catalogue

_LATELY_SHARE = 10  # one in so many of a place's visitors, or every large place would be busy
_WEEK_SECONDS, _MOST_KNOWN = clock.WEEK // clock.SECOND, 50_000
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


class PopularLately:
    """Whether enough people came in the week up to a moment."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._crowd = catalogue.crowd
        # By row: its sample, the second since which enough of them have come, and the latest one.
        self._known: dict[int, tuple[Sample, int, int]] = {}

    def holds(self, row: int, now: int) -> bool:
        sample = self._crowd.verified.get(row, NO_ONE)
        if (people := len(sample.members)) < MIN_USERS_FOR_A_PATTERN:
            return False
        needed = max(MIN_USERS_FOR_A_PATTERN, people // _LATELY_SHARE)
        known = self._known.get(row)
        if known is None or known[0] is not sample:
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            latest = np.sort(sample.seconds.max(1))
            known = self._known[row] = sample, latest.item(-needed), latest.item(-1)
        until = now // clock.SECOND
        if known[1] <= (since := max(until - _WEEK_SECONDS, 0)):
            return False
        return known[2] <= until or self._crowd.recent_visitors(row, since, until) >= needed


def _has_enough(catalogue: Catalogue, rows: int | Ints) -> Bools:
    has: Bools = catalogue.verified_count[rows] >= MIN_USERS_FOR_A_PATTERN
    return has & catalogue.public[rows]
