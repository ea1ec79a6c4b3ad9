"""The check-ins that serving would use. Others would teach answers that it cannot give."""

from bisect import bisect_left
from collections import defaultdict

from wherenext.datasets.dataset import Dataset, EventsByUser
from wherenext.domain.events import Event
from wherenext.domain.kinds import CHECK_INS, EventKind
from wherenext.domain.unverified import is_verified, unmarked
from wherenext.domain.visibility import opens
from wherenext.ranking.catalogue import Catalogue


def at_listed_places(dataset: Dataset, kind: EventKind, catalogue: Catalogue) -> EventsByUser:
    """The check-ins or interactions that are later than any deletion of their place."""
    deletions, place_of = dataset.place_deletions, kind.subject.item_id
    return {
        user_id: [
            event
            for event in events
            if catalogue.row_of(place_id := place_of(event.subject))
            and event.time > deletions.get(place_id, 0)
        ]
        for user_id, events in dataset.events(kind).items()
    }


def usable_check_ins(dataset: Dataset, catalogue: Catalogue) -> EventsByUser:
    """Those at a listed place that was public by then, or that a verified check-in had opened."""
    listed = at_listed_places(dataset, CHECK_INS, catalogue)
    first_visits = defaultdict(list)
    for events in listed.values():
        for row, time in first_times(events, catalogue, only_verified=True).items():
            first_visits[row].append(time)
    for times in first_visits.values():
        times.sort()

    def usable(events: list[Event]) -> list[Event]:
        kept, opened = [], set()
        for event in events:
            row = catalogue.row_of(place_id := unmarked(event.subject))
            visitors, moved = (
                first_visits.get(row, []),
                catalogue.moved.get(catalogue.rows[place_id], 0),
            )
            if is_verified(event.subject) and opens(event.time, moved):
                opened.add(row)
            if row in opened or catalogue.would_be_public(row, bisect_left(visitors, event.time)):
                kept.append(event)
        return kept

    return {user_id: kept for user_id, events in listed.items() if (kept := usable(events))}


def first_times(events: list[Event], catalogue: Catalogue, only_verified: bool) -> dict[int, int]:
    """Of one user's check-ins, oldest first: the first at each place, by its row."""
    return {
        catalogue.row_of(unmarked(event.subject)): event.time
        for event in reversed(events)
        if not only_verified or is_verified(event.subject)
    }
