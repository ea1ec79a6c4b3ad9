"""Turns any ranker's scores into lists that are fit to show, a page at a time."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Bools, Floats, Ints, count_earlier, is_among, places_among
from wherenext.ranking.base import EVERYTHING, REFUSED, Ranker, Ranking, pad_rows
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.counting import pick
from wherenext.ranking.opening_table import CLOSED, OPEN, UNKNOWN
from wherenext.ranking.recommend.paging import MOST_LISTED
from wherenext.ranking.recommend.request import RecommendInput

# Takes a request, the point that it is ranked around, and a test of the rows that it may list.
# Gives distinct rows, and for each its odds against the whole of the ranking; or usually None.
Steering = Callable[[RecommendInput, Floats, Callable[[Ints], Bools]], tuple[Ints, Floats] | None]

# Log factors. One that is probably closed comes after those that are not, but before another city.
_PROBABLY_OVER, _PROBABLY_CLOSED, _LAST = -5, -18, -100
_SPARE, _DEEPER, _BLOCKS = 22, 5, 4
_HABIT = 90 * clock.MINUTE  # a visit this near to the time of day shows that it suits the user


class ListMaker:
    """A ranker that wraps another, and asks it for EVERYTHING.

    That one should choose its candidates by the filters. What it returns is checked again here.
    """

    def __init__(
        self, catalogue: Catalogue, ranker: Ranker[RecommendInput], steering: Steering | None = None
    ) -> None:
        self.ranker = ranker
        self._catalogue, self._steering = catalogue, steering

    def rank(self, requests: Sequence[RecommendInput]) -> Ranking:
        """Also sets each request's `next_page_token`."""
        whole = self.ranker.rank([request.for_every_score() for request in requests])
        rows, scores = self._steered(requests, whole)
        for request, some, line in zip(requests, rows, scores, strict=True):
            if request.boosts:
                at, is_boosted = places_among(some, request.boosts.rows)
                line[is_boosted] += request.boosts.log_factors[at[is_boosted]]
                line -= _log_total(line)
        return Ranking(*self._cut(requests, rows, scores), whole.context)

    def _steered(self, requests: Sequence[RecommendInput], whole: Ranking) -> tuple[Ints, Floats]:
        """The places that steering raises move to further columns, with their mixed shares."""
        rows, scores, pulls = whole.rows, whole.log_scores, {}
        for line, request in enumerate(requests if self._steering else ()):
            assert self._steering
            may_list = partial(self._may_list, request)
            if pull := self._steering(request, whole.context.here[line], may_list):
                pulls[line] = pull
        if not pulls:
            return rows, scores
        width, more = rows.shape[1], ((0, 0), (0, max(len(some) for some, _ in pulls.values())))
        rows, scores = np.pad(rows, more), np.pad(scores, more, constant_values=REFUSED)
        for line, (pulled, odds) in pulls.items():
            order = pulled.argsort()
            at, is_pulled = places_among(rows[line], pulled[order])
            shares = odds[order].astype(np.float64)
            shares[at[is_pulled]] += np.exp(scores[line, is_pulled])
            rows[line, is_pulled], scores[line, is_pulled] = 0, REFUSED
            added = slice(width, width + len(pulled))
            rows[line, added], scores[line, added] = pulled[order], np.log(shares + 1e-30)
            scores[line] -= np.log1p(odds.sum())
        return rows, scores

    def _may_list(self, request: RecommendInput, rows: Ints) -> Bools:
        factors, _ = self._log_factors([request], rows[None])
        may_list: Bools = factors[0] == 0
        return may_list

    def _cut(
        self, requests: Sequence[RecommendInput], rows: Ints, scores: Floats
    ) -> tuple[Ints, Floats, Ints]:
        """Rules only lower scores. So they are applied to the best few, and to more only where
        one of the rest could still make the list."""
        count, width = scores.shape
        listed = [len(q.page.listed) if q.page else 0 for q in requests]
        sizes = np.array(
            [min(q.limit, MOST_LISTED - n) for q, n in zip(requests, listed, strict=True)]
        )
        longest = min(max(q.limit for q in requests) + 1, width)  # one more shows a next page
        columns = np.zeros((count, longest), np.int64)
        final, chains = np.zeros((count, longest), np.float32), np.zeros_like(columns)

        lines, depth = np.arange(count), longest + max(listed) + _SPARE
        while len(lines):
            some = scores if len(lines) == count else scores[lines]
            best, is_real, floor = _best_columns(some, depth, longest)
            asked = [requests[line] for line in lines.tolist()]
            best_rows = rows[lines[:, None], best] * is_real
            order, after, counted = self._ruled(asked, best_rows, pick(some, best))
            columns[lines], final[lines] = pick(best, order[:, :longest]), after[:, :longest]
            chains[lines] = counted[:, :longest]
            last = after[np.arange(len(lines)), np.minimum(sizes[lines], longest - 1)]
            lines, depth = lines[(last < floor) & (floor > REFUSED / 2)], depth * _DEEPER

        chosen = pick(rows, columns) * (final > REFUSED / 2)
        hashes, found = self._catalogue.id_hashes.take(chosen), np.count_nonzero(chosen, axis=1)
        for line, (request, size) in enumerate(zip(requests, sizes.tolist(), strict=True)):
            if request.page and found[line] > size:
                token = request.page.next_token(hashes[line, :size], chains[line, :size])
                request.next_page_token = token
        chosen *= np.arange(longest) < sizes[:, None]
        end = max(q.limit for q in requests)
        return chosen[:, :end], final[:, :end], columns[:, :end]

    def _ruled(
        self, requests: Sequence[RecommendInput], rows: Ints, scores: Floats
    ) -> tuple[Ints, Floats, Ints]:
        """The order of each line's entries, and in that order their scores and counted chains."""
        factors, is_own = self._log_factors(requests, rows)
        scores = scores + factors
        order = (-scores).argsort(stable=True)
        scores, chains = pick(scores, order), pick(self._catalogue.chains[rows] * ~is_own, order)
        most = np.array([q.rules.max_per_brand or EVERYTHING for q in requests])
        earlier = count_earlier(chains)
        for line, request in enumerate(requests):
            if request.page and len(request.page.listed):
                earlier[line] += request.page.times_listed(chains[line])
        if (is_surplus := (earlier >= most[:, None]) & (chains > 0)).any():
            scores[is_surplus] = REFUSED
            kept = is_surplus.argsort(stable=True)
            order, scores, chains = pick(order, kept), pick(scores, kept), pick(chains, kept)
        return order, scores, chains

    def _log_factors(self, requests: Sequence[RecommendInput], rows: Ints) -> tuple[Floats, Bools]:
        """For each entry: 0 at most, and REFUSED to leave it out; and whether it is the user's."""
        catalogue = self._catalogue
        current, minds_hours, only_open, _, keeps_all = np.array([q.rules for q in requests]).T
        is_own = _is_in_line(rows, [q.history.rows for q in requests])
        is_allowed = catalogue.public[rows] | (is_own & catalogue.shown[rows])
        for line, request in enumerate(requests):
            if request.filters:
                is_allowed[line] &= request.filters.passes(catalogue, rows[line])
            if request.page and len(request.page.listed):
                is_allowed[line] &= ~request.page.has_listed(catalogue, rows[line])

        factors, is_unwanted = np.zeros(rows.shape, np.float32), rows == current[:, None]
        if minds_hours.any() or only_open.any():
            times = np.array([request.time for request in requests])
            minutes = catalogue.local_minutes(rows, times)
            states = catalogue.opening.states(catalogue.schedules[rows] * is_allowed, minutes)
            is_allowed &= (states == OPEN) | (only_open[:, None] == 0)
            is_minded = minds_hours[:, None] > 0
            is_unwanted |= (states == CLOSED) & is_minded
            is_unknown, visits = (states == UNKNOWN) & is_minded, catalogue.visit_times
            is_quiet = is_unknown & visits.is_quiet(rows, catalogue.types[rows], minutes)
            if len(lines := np.flatnonzero((is_quiet & is_own).any(1))):
                habits = [_habits(requests[line]) for line in lines.tolist()]
                is_quiet[lines] &= ~_is_in_line(rows[lines], habits)
            factors[is_unknown & visits.is_over(rows, times)] = _PROBABLY_OVER
            factors[is_quiet] = _PROBABLY_CLOSED
        factors = np.where(is_unwanted, np.where(keeps_all, _LAST, REFUSED)[:, None], factors)
        return np.where(is_allowed, factors, REFUSED).astype(np.float32), is_own


def _best_columns(scores: Floats, count: int, least_width: int) -> tuple[Ints, Bools, Floats]:
    """Each line's columns that reach its floor, which `count` do if that many are allowed.

    Gives them in order, whether each is real or padding, and the floors. The floor comes from the
    best of each of a few blocks, which is ten times quicker than partitioning a line.
    """
    (size, width), blocks = scores.shape, _BLOCKS * count
    floors = np.full(size, REFUSED / 2, np.float32)
    if width > count:
        tops = scores
        if width >= 2 * blocks:
            tops = scores[:, : width - width % blocks].reshape(size, -1, blocks).max(1)
        floors = np.fmax(np.partition(tops, -count)[:, -count], floors)
    # Written so that NaN passes, and shows up in the check of a new model.
    lines, found = np.divmod(np.flatnonzero(~(scores < floors[:, None])), width)
    counts = np.bincount(lines, minlength=size)
    is_real = np.arange(max(counts.max(), least_width)) < counts[:, None]
    columns = np.zeros(is_real.shape, np.int64)
    columns[is_real] = found
    return columns, is_real, floors


def _log_total(log_scores: Floats) -> float:
    top = float(log_scores.max())
    total = float(np.log(np.exp(np.maximum(log_scores - top, -80)).sum()))
    return top + total if top > REFUSED / 2 else 0


def _is_in_line(rows: Ints, members: Sequence[Ints]) -> Bools:
    lines = np.arange(len(rows))[:, None] << 32
    return is_among(rows + lines, np.sort(pad_rows(members) + lines, axis=None)) & (rows > 0)


def _habits(request: RecommendInput) -> Ints:
    """The places where the user has been at about that time of day."""
    history = request.history
    is_near = (history.times - (request.time - _HABIT)) % clock.DAY <= 2 * _HABIT
    return history.rows[history.slots[is_near]]
