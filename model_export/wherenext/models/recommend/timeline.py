"""Replays check-ins and interactions as the requests that serving would have received."""

import numpy as np

from wherenext.common.arrays import Ints
from wherenext.datasets.dataset import Dataset, EventsByUser
from wherenext.domain.events import Event
from wherenext.domain.interactions import DIRECTIONS, INTERACTION_KINDS, kind_and_place
from wherenext.domain.kinds import INTERACTIONS
from wherenext.domain.unverified import unmarked
from wherenext.domain.window import WINDOW_SIZE
from wherenext.errors import InvalidInput
from wherenext.models.data.check_ins import at_listed_places, usable_check_ins
from wherenext.models.data.histories import HistoryIndex
from wherenext.models.data.targets import BY_INTENT, CHECK_IN, target_kind
from wherenext.models.data.timeline import TEST, TRAIN, Split, Timeline
from wherenext.models.recommend.past_crowd import CrowdEvents, CrowdFeed
from wherenext.ranking.category_sets import category_key
from wherenext.ranking.history import History
from wherenext.ranking.recommend.past import NO_INTERACTIONS, Interactions, usable_interactions
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.vocabulary import Vocabulary

KINDS = CHECK_IN, *INTERACTION_KINDS
_LEAST_TO_LEARN = 100  # interactions of one kind


class CheckInTimeline(Timeline):
    def __init__(self, dataset: Dataset, split: Split, known_before: Vocabulary) -> None:
        self.catalogue = self.items = catalogue = dataset.catalogue()
        interactions = at_listed_places(dataset, INTERACTIONS, catalogue)
        by_user, kinds, place_ids = _together(usable_check_ins(dataset, catalogue), interactions)
        self.target = target_kind(dataset)
        if self.target not in kinds:
            what = CHECK_IN if self.target == CHECK_IN else "interaction"
            raise InvalidInput(f"{dataset.name} has no {what} at a place that `places` lists")
        self.kinds = np.fromiter(map(KINDS.index, kinds), np.int64)
        super().__init__(by_user, split, self.kinds == KINDS.index(self.target))
        self.rows = np.fromiter(map(catalogue.row_of, place_ids), np.int64)
        self._user_hashes = list(map(dataset.hash_of, self.user_ids))

        is_check_in = self.kinds == 0
        self._is_visit = is_check_in | self.is_target  # as evaluation counts them
        self.visits_before = self.count_earlier(self._is_visit)
        self.first_ever = self.first_by_user(self.rows * self._is_visit) & self._is_visit
        self._first_check_in = self.first_by_user(self.rows * is_check_in) & is_check_in
        self._first_verified = self.first_verified(self.rows * is_check_in) & is_check_in
        visitors = self.count_before(self.rows, self._first_verified)
        self.was_public = catalogue.would_be_public(self.rows, visitors)
        self._counted_until = -1
        self.count_users(until=0)

        self.history = HistoryIndex(self, self.rows, is_check_in).before
        self._interactions = np.flatnonzero(~is_check_in)
        self._interactions_before = self.count_earlier(~is_check_in)
        unseen = self._test_starts() if split.kind == "last" else {}
        self.crowd = CrowdFeed(catalogue, CrowdEvents.of(dataset, catalogue, unseen))
        self.vocabulary = known_before.extended(self._training_names())

    def examples(self) -> Ints:
        """Check-ins and requests for directions teach where people go, whatever the target is."""
        is_going = np.isin(self.kinds, [KINDS.index(CHECK_IN), KINDS.index(DIRECTIONS)])
        teaches = self.is_target | is_going
        return np.flatnonzero(teaches & (self.parts == TRAIN) & (self.earlier > 0))

    def people_in_training(self) -> Ints:
        """By row, those with an event of any kind."""
        is_counted = self.first_by_user(self.rows) & (self.parts == TRAIN)
        return np.bincount(self.rows[is_counted], minlength=len(self.catalogue))

    def count_users(self, until: int) -> None:
        """Sets popularity, and with it privacy, from training visits and those before `until`."""
        if until == self._counted_until:
            return
        self._counted_until = until
        counted = (self.parts == TRAIN) | (self.times < until)
        self.catalogue.count_visitors(
            self.rows[counted & self._first_check_in], self.rows[counted & self._first_verified]
        )

    def request(self, label: int, timed: bool) -> RecommendInput:
        """Untimed, it is made at the previous event: a later time would hint at the label's."""
        time = int(self.times[label if timed else label - 1])
        user_hash, history = self._user_hashes[self.users[label]], self.history(label)
        return RecommendInput(
            self.vocabulary.user(user_hash),
            history,
            time,
            timed,
            interactions=self._interactions_of(label, history),
            now=min(time + 1, int(self.times[label])),  # the crowd has only what is before this
        )

    def visited_before(self, label: int) -> Ints:
        earlier = slice(label - self.earlier[label], label)
        return self.rows[earlier].compress(self._is_visit[earlier])

    def _interactions_of(self, label: int, history: History) -> Interactions:
        if not (count := min(self._interactions_before[label], WINDOW_SIZE)):
            return NO_INTERACTIONS
        end = self._interactions.searchsorted(label)
        window = self._interactions[end - count : end][::-1]
        all_kinds = Interactions(self.rows[window], self.kinds[window] - 1, self.times[window])
        return usable_interactions(all_kinds, self.catalogue, history)

    def _test_starts(self) -> dict[str, int]:
        """By user. Unless the split is by time, these come before other users' examples."""
        tests = np.flatnonzero(self.parts == TEST)[::-1].tolist()
        return {self.user_ids[self.users[index]]: self.events[index].time for index in tests}

    def _training_names(self) -> dict[str, list[str]]:
        places = [self.catalogue.places[row] for row in self.most_active(self.rows)]
        categories = dict.fromkeys(category_key(place.category) for place in places)
        counts = np.bincount(self.kinds[self.parts == TRAIN], minlength=len(KINDS))
        return {
            "users": [self._user_hashes[user].hex() for user in self.most_active(self.users)],
            "places": [place.place_id for place in places],
            "categories": list(filter(None, categories)),
            "interactions": [
                kind
                for kind in BY_INTENT[1:]
                if counts[KINDS.index(kind)] >= _LEAST_TO_LEARN or kind == self.target
            ],
        }


def _together(
    check_ins: EventsByUser, interactions: EventsByUser
) -> tuple[EventsByUser, list[str], list[str]]:
    """Both, and each event's kind and place. An interaction at a check-in's time comes after it."""
    by_user, kinds, place_ids = {}, list[str](), list[str]()
    for user_id in check_ins | interactions:
        described: list[tuple[Event, str, str]] = [
            *((e, CHECK_IN, unmarked(e.subject)) for e in check_ins.get(user_id, ())),
            *((e, *kind_and_place(e.subject)) for e in interactions.get(user_id, ())),
        ]
        if described:
            described.sort(key=lambda each: each[0].time)
            events, their_kinds, their_places = zip(*described, strict=True)
            by_user[user_id] = list(events)
            kinds += their_kinds
            place_ids += their_places
    return by_user, kinds, place_ids
