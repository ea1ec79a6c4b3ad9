"""Which of a dataset's events Recommend is to predict. Needs no torch."""

from collections import Counter
from collections.abc import Mapping

from wherenext.datasets.dataset import Dataset, EventsByUser, count_events
from wherenext.domain.interactions import DIRECTIONS, SAVE, VIEW, kind_and_place

CHECK_IN = "check-in"
BY_INTENT = CHECK_IN, DIRECTIONS, SAVE, VIEW  # by how much each says about where someone goes
_PLENTY, _FEW = 5000, 2000  # the promotion check needs nearly the latter


def target_among(counts: Mapping[str, int]) -> str:
    """The first kind that has plenty of events, or is not far behind the commonest."""
    most = max(counts.get(kind, 0) for kind in BY_INTENT)
    enough = min(_PLENTY, max(most / 10, min(most, _FEW)))
    return next(kind for kind in BY_INTENT if counts.get(kind, 0) >= enough)


def target_kind(dataset: Dataset) -> str:
    subjects = (event.subject for events in dataset.interactions.values() for event in events)
    counts = Counter(kind_and_place(subject)[0] for subject in subjects)
    return target_among({**counts, CHECK_IN: count_events(dataset.check_ins)})


def target_events(dataset: Dataset) -> EventsByUser:
    if (kind := target_kind(dataset)) == CHECK_IN:
        return dataset.check_ins
    return {
        user_id: kept
        for user_id, events in dataset.interactions.items()
        if (kept := [event for event in events if kind_and_place(event.subject)[0] == kind])
    }
