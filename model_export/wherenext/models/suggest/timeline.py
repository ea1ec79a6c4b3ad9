"""Replays queries as the requests that serving would have received."""

import numpy as np

from wherenext.datasets.dataset import Dataset
from wherenext.domain.text import fold_prefix
from wherenext.domain.unverified import unmarked
from wherenext.domain.visibility import is_visible
from wherenext.errors import InvalidInput
from wherenext.models.data.check_ins import first_times, usable_check_ins
from wherenext.models.data.histories import HistoryIndex
from wherenext.models.data.timeline import TRAIN, Split, Timeline
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.request import SuggestInput
from wherenext.ranking.vocabulary import Vocabulary


class QueryTimeline(Timeline):
    def __init__(self, dataset: Dataset, split: Split, known_before: Vocabulary) -> None:
        if not dataset.queries:
            raise InvalidInput(f"{dataset.name} has no queries")
        super().__init__(dataset.queries, split)
        catalogue = dataset.catalogue()
        self.phrases = phrases = PhraseCatalogue(catalogue)
        for text in dataset.banned:
            phrases.set_banned(text, True)
        phrases.follow_catalogue()
        self.rows = np.zeros(len(self.events), np.int64)
        order = self.parts.argsort(stable=True)  # later parts must not shift rows
        self.rows[order] = phrases.rows_of(unmarked(self.events[i].subject) for i in order.tolist())
        self.first_ever = self.first_by_user(self.rows)
        self._first_verified = self.first_verified(self.rows)
        self.history = HistoryIndex(self, self.rows).before

        # Check-ins make places popular and public, from the moment after each first visit.
        check_ins = usable_check_ins(dataset, catalogue).values()
        self._first_visits = [
            np.array(
                [
                    row_and_time
                    for events in check_ins
                    for row_and_time in first_times(events, catalogue, only_verified).items()
                ],
                np.int64,
            ).reshape(-1, 2)
            for only_verified in (False, True)
        ]
        self._training_ends = int(self.times[self.parts != TRAIN].min(initial=2**62))
        self._searchers = np.zeros(len(phrases), np.int64)
        self._counted_until = -1
        is_listed = phrases.public[
            self.rows
        ]  # as a name or a category, since no one is counted yet
        self.count_users(until=0)
        is_listed |= phrases.visitor_count[self.rows] > 0
        self.was_public = is_listed | is_visible(self.count_before(self.rows, self._first_verified))
        # Public phrases only: a bundle must not hold what one person typed.
        popularity = phrases.public * (phrases.searcher_count + phrases.visitor_count)
        rows = [
            *np.unique(phrases.categories),
            *(-popularity).argsort(stable=True)[: np.count_nonzero(popularity)],
        ]
        known = dict.fromkeys(phrases.keys[row] for row in rows if row)
        self.items, self.vocabulary = phrases, known_before.extended({"phrases": list(known)})

    def count_users(self, until: int) -> None:
        """Sets popularity, and with it privacy, from training events and those before `until`."""
        if until == self._counted_until:
            return
        self._counted_until = until
        phrases, catalogue = self.phrases, self.phrases.catalogue
        counted = self._first_verified & ((self.parts == TRAIN) | (self.times < until))
        searchers = np.bincount(self.rows[counted], minlength=len(self._searchers))
        for row in np.flatnonzero(searchers != self._searchers).tolist():
            phrases.set_searcher_count(phrases.keys[row], int(searchers[row]))
        self._searchers = searchers
        until = max(until, self._training_ends)
        catalogue.count_visitors(*(pairs[pairs[:, 1] < until, 0] for pairs in self._first_visits))
        phrases.follow_catalogue()

    def request(self, label: int, typed: int = 0) -> SuggestInput:
        """After the label's first `typed` characters, from where and when it was made."""
        history, event = self.history(label), self.events[label]
        recent = self.events[label - len(history.times) : label + 1]
        locations = b"".join([past.location for past in reversed(recent)])
        prefix = fold_prefix(unmarked(event.subject)[:typed])
        return SuggestInput(history, event.time, locations, prefix)
