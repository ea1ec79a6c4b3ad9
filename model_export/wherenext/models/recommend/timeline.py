"""Replays check-ins as the requests that serving would have received."""

import numpy as np

from wherenext.datasets.dataset import Dataset
from wherenext.domain.unverified import unmarked
from wherenext.errors import InvalidInput
from wherenext.models.data.check_ins import usable_check_ins
from wherenext.models.data.histories import HistoryIndex
from wherenext.models.data.timeline import TRAIN, Split, Timeline
from wherenext.ranking.category_sets import category_key
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.vocabulary import Vocabulary


class CheckInTimeline(Timeline):
    def __init__(self, dataset: Dataset, split: Split, known_before: Vocabulary) -> None:
        self.catalogue = dataset.catalogue()
        by_user = usable_check_ins(dataset, self.catalogue)
        if not by_user:
            raise InvalidInput(f"{dataset.name} has no check-in at a place that `places` lists")
        super().__init__(by_user, split)
        place_ids = (unmarked(event.subject) for event in self.events)
        self.rows = np.fromiter(map(self.catalogue.row_of, place_ids), np.int64)
        self.first_ever = self.first_by_user(self.rows)
        self._first_verified = self.first_verified(self.rows)
        visitors = self.count_before(self.rows, self._first_verified)
        self.was_public = self.catalogue.would_be_public(self.rows, visitors)
        self.history = HistoryIndex(self, self.rows).before
        self._counted_until = -1
        self.count_users(until=0)
        self._user_hashes = list(map(dataset.hash_of, self.user_ids))
        self.items = self.catalogue
        self.vocabulary = known_before.extended(self._training_names())

    def count_users(self, until: int) -> None:
        """Sets popularity, and with it privacy, from training visits and those before `until`."""
        if until == self._counted_until:
            return
        self._counted_until = until
        counted = (self.parts == TRAIN) | (self.times < until)
        self.catalogue.count_visitors(
            self.rows[counted & self.first_ever], self.rows[counted & self._first_verified]
        )

    def request(self, label: int, timed: bool) -> RecommendInput:
        """Untimed, it is made at the previous check-in: a later time would hint at the label's."""
        time = int(self.times[label if timed else label - 1])
        user = self.vocabulary.user(self._user_hashes[self.users[label]])
        return RecommendInput(user, self.history(label), time, timed)

    def _training_names(self) -> dict[str, list[str]]:
        places = [self.catalogue.places[row] for row in self.most_active(self.rows)]
        categories = dict.fromkeys(category_key(place.category) for place in places)
        return {
            "users": [self._user_hashes[user].hex() for user in self.most_active(self.users)],
            "places": [place.place_id for place in places],
            "categories": list(filter(None, categories)),
        }
