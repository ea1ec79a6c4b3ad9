"""Divides each user's events into training, validation and test."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wherenext.common.arrays import Bools, Ints
from wherenext.common.clock import END_OF_TIME
from wherenext.datasets.dataset import EventsByUser
from wherenext.domain.unverified import is_verified
from wherenext.ranking.base import Items
from wherenext.ranking.vocabulary import Vocabulary

TRAIN, VALIDATION, TEST = range(3)
_MAX_LABELS, _SCORES_TO_SPEND = 20_000, 200_000_000


@dataclass(frozen=True)
class Split:
    """time: one cut for everyone. last: each user's last event tests, the one before validates."""

    kind: Literal["time", "last"] = "time"
    shares: tuple[float, float] = (0.8, 0.9)  # of the events, before each cut
    validation_from: int | None = None  # a time, in place of the first share
    test_from: int | None = None  # likewise the second


class Timeline:
    """Everyone's events in flat columns: by user, then oldest first."""

    items: Items
    vocabulary: Vocabulary

    def __init__(self, by_user: EventsByUser, split: Split, is_target: Bools | None = None) -> None:
        """`is_target` marks the events that are to be predicted; by default, all."""
        self.user_ids = list(by_user)
        self.events = [event for events in by_user.values() for event in events]
        lengths = np.array([len(events) for events in by_user.values()], np.int64)
        self.users = np.repeat(np.arange(len(lengths)), lengths)
        self.times = np.array([event.time for event in self.events], np.int64)
        self.is_verified = np.array([is_verified(event.subject) for event in self.events], bool)
        # How many of the user's events come before each one.
        self.earlier = np.arange(len(self.events)) - (lengths.cumsum() - lengths)[self.users]
        self.is_target = np.ones(len(self.events), bool) if is_target is None else is_target
        if split.kind == "last":
            so_far = self.is_target.cumsum()
            later = so_far[lengths.cumsum()[self.users] - 1] - so_far
            self.parts: Ints = np.maximum(TEST - later, TRAIN)
        else:
            ordered = np.append(np.sort(self.times), END_OF_TIME)
            first, second = (ordered[int(share * len(self.times))] for share in split.shares)
            first, second = split.validation_from or first, split.test_from or second
            self.parts = np.array([min(first, second), second]).searchsorted(self.times, "right")

    def labels(self, part: int) -> Ints:
        """The targets of one part that have a past to be predicted from."""
        return np.flatnonzero((self.parts == part) & (self.earlier > 0) & self.is_target)

    def examples(self) -> Ints:
        """The events that a model learns to predict."""
        return self.labels(TRAIN)

    def count_earlier(self, marked: Bools) -> Ints:
        """For each event, how many of its user's earlier ones are marked."""
        so_far = marked.cumsum() - marked
        counts: Ints = so_far - so_far[np.arange(len(so_far)) - self.earlier]
        return counts

    def subsample(self, labels: Ints, least: int) -> Ints:
        """An even sample of at least `least`. It is smaller where there are more items to score."""
        most = max(min(_SCORES_TO_SPEND // len(self.items), _MAX_LABELS), least)
        return (
            labels[np.linspace(0, len(labels) - 1, most).astype(np.int64)]
            if len(labels) > most
            else labels
        )

    def most_active(self, subjects: Ints) -> Ints:
        """The subjects of the training events, the most active first. Recent events weigh more."""
        training = np.flatnonzero(self.parts == TRAIN)
        lateness = self.times[training].argsort(stable=True).argsort() + 1.0
        activity = np.bincount(subjects[training], lateness)
        return (-activity).argsort(stable=True)[: np.count_nonzero(activity)]

    @contextmanager
    def using_vocabulary(self, vocabulary: Vocabulary) -> Iterator[None]:
        """Numbers users and items as another model does, so that it can be evaluated here."""
        own, self.vocabulary = self.vocabulary, vocabulary
        try:
            yield
        finally:
            self.vocabulary = own

    def find(self, wanted: EventsByUser) -> Ints:
        """The indices of those of the wanted events that are here."""
        keys = {(user, *event[:2]) for user, events in wanted.items() for event in events}
        owners = map(self.user_ids.__getitem__, self.users.tolist())
        return np.flatnonzero(
            [(u, *e[:2]) in keys for u, e in zip(owners, self.events, strict=True)]
        )

    def first_verified(self, subjects: Ints) -> Bools:
        """Marks each user's first verified event with each subject."""
        first: Bools = self.first_by_user(subjects * self.is_verified) & self.is_verified
        return first

    def count_before(self, subjects: Ints, marked: Bools) -> Ints:
        """For each event, how many earlier ones with its subject are marked."""
        order = np.lexsort((self.times, subjects))
        is_first = marked[order]
        so_far = is_first.cumsum() - is_first
        user_count = np.empty(len(order), np.int64)
        user_count[order] = so_far - so_far[subjects[order].searchsorted(subjects[order])]
        return user_count

    def first_by_user(self, subjects: Ints) -> Bools:
        """Marks each user's first event with each subject."""
        pairs = self.users * (subjects.max() + 1) + subjects
        first = np.zeros(len(pairs), bool)
        first[np.unique(pairs, return_index=True)[1]] = True
        return first
