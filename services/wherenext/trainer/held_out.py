"""Divides the events for the promotion check, so that no one user decides what is in a part."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from wherenext.common.arrays import Ints, is_among_first
from wherenext.datasets.dataset import EventsByUser
from wherenext.models.data.timeline import TEST, VALIDATION, Split, Timeline

_MAX_HELD_OUT = 20_000
_FEW = 10  # events, which are no flood however few others there are


class NotEnough(Exception):
    """There is too little that is new to judge a candidate on."""


@dataclass(frozen=True)
class Minimum:
    """What must be held out. Each method takes the user of every label."""

    labels: int
    users: int

    @property
    def shares(self) -> int:
        """One user may have twice an even share of a part: with a minimum of 20 users, a tenth."""
        return math.ceil(self.users / 2)

    def most_for_one(self, users: Ints) -> int:
        """The highest cap on each user's labels under which no one has more than their share."""
        counts = np.sort(np.bincount(users, minlength=self.shares))[::-1]
        # If the `n` busiest users are capped, the others' labels must fill the other shares.
        others = counts[::-1].cumsum()[::-1][: self.shares]
        return int((others // np.arange(self.shares, 0, -1)).min())

    def count(self, users: Ints) -> int:
        """How many labels there are, without anyone's excess."""
        return int(np.minimum(np.bincount(users), self.most_for_one(users)).sum())

    def require(self, users: Ints) -> None:
        labels, distinct = self.count(users), len(np.unique(users))
        if distinct < self.users:
            raise NotEnough(f"new labels come from {distinct} users, and it takes {self.users}")
        if labels < self.labels:
            raise NotEnough(f"{labels:,} new labels count, and it takes {self.labels:,}")


def hold_out(
    by_user: EventsByUser,
    seen_through: int,
    least: Minimum,
    first_times: Mapping[str, int] | None = None,
) -> tuple[EventsByUser, Split]:
    """Holds out the newest events, all later than `seen_through`.

    Returns the events to use, and their split. Whoever has more than their share of a part keeps
    only their newest events in it. `first_times` are of each user's events of any kind: a user's
    first event here is a label too, if one of another kind came before it.
    """
    timeline = Timeline(by_user, Split())
    has_past = timeline.earlier > 0
    if first_times:
        firsts = np.array([first_times.get(user, 0) for user in by_user], np.int64)
        has_past |= timeline.times > firsts[timeline.users]
    labels = _newest_first(timeline, np.flatnonzero(has_past))
    test_from, validation_from = _cuts(
        timeline.times[labels], timeline.users[labels], seen_through, least
    )
    split = Split(validation_from=validation_from, test_from=test_from)
    parts = np.searchsorted([validation_from, test_from], timeline.times, "right")
    return _trimmed(by_user, timeline, labels, parts, least.most_for_one), split


def without_excess(by_user: EventsByUser, split: Split, least: Minimum) -> EventsByUser:
    """The same limit on shares, for events that are not labels. It leaves anyone a few."""
    timeline = Timeline(by_user, split)
    every = _newest_first(timeline, np.arange(len(timeline.events)))
    return _trimmed(
        by_user, timeline, every, timeline.parts, lambda users: max(least.most_for_one(users), _FEW)
    )


def _newest_first(timeline: Timeline, indices: Ints) -> Ints:
    indices = indices[::-1]
    return indices[(-timeline.times[indices]).argsort(stable=True)]


def _trimmed(
    by_user: EventsByUser,
    timeline: Timeline,
    indices: Ints,
    parts: Ints,
    cap: Callable[[Ints], int],
) -> EventsByUser:
    """Of the events at `indices`, each user keeps their first `cap` in each part."""
    is_kept = np.ones(len(timeline.events), bool)
    for part in np.unique(parts[indices]):
        users = timeline.users[some := indices[parts[indices] == part]]
        is_kept[some] = is_among_first(users, cap(users))
    flags = iter(is_kept.tolist())
    return {user: [e for e in events if next(flags)] for user, events in by_user.items()}


def even_out_validation(timeline: Timeline) -> None:
    """Leaves no user more validation labels than the median user, so none chooses the checkpoint.

    The others are moved to the test part, which training ignores: take the test labels first.
    """
    labels = timeline.labels(VALIDATION)[::-1]
    if len(labels):
        users = timeline.users[labels]
        median = math.ceil(np.median(np.unique(users, return_counts=True)[1]))
        timeline.parts[labels[~is_among_first(users, median)]] = TEST


def _cuts(times: Ints, users: Ints, seen_through: int, least: Minimum) -> tuple[int, int]:
    """Where the test part and the validation part begin. The labels are newest first."""
    is_new = times > seen_through
    least.require(users[is_new])
    total, new = least.count(users), least.count(users[is_new])
    if total < 3 * least.labels:
        raise NotEnough(f"{total:,} labels count in all, and it takes {3 * least.labels:,}")
    # Where there are plenty, half of the new ones are left for the candidate to learn from.
    wanted = max(min(total // 10, new // 2, _MAX_HELD_OUT), 2 * least.labels)
    enough_labels = _start_of(min(wanted, new, total // 3), times, users, least.shares)
    enough_users = int(times[is_among_first(users, 1)][least.users - 1])
    test_from = validation_from = min(enough_labels, enough_users)

    is_older = times < test_from
    if validation := min(total // 20, least.count(users[is_older]), _MAX_HELD_OUT):
        validation_from = _start_of(validation, times[is_older], users[is_older], least.shares)
    if (training := least.count(users[times < validation_from])) < least.labels:
        raise NotEnough(
            f"{training:,} labels are left to learn from, and it takes {least.labels:,}"
        )
    return test_from, validation_from


def _start_of(wanted: int, times: Ints, users: Ints, shares: int) -> int:
    """The latest time since which there are `wanted` labels, with one share at most from a user."""
    return int(times[is_among_first(users, math.ceil(wanted / shares))][wanted - 1])
