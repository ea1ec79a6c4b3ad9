"""The check-ins that serving would use. Others would teach answers that it cannot give."""

from bisect import bisect_left
from collections import defaultdict

from wherenext.datasets.dataset import Dataset, EventsByUser
from wherenext.domain.unverified import is_verified, unmarked
from wherenext.domain.visibility import opens
from wherenext.domain.window import Event
from wherenext.ranking.catalogue import Catalogue


def usable_check_ins(dataset: Dataset, catalogue: Catalogue) -> EventsByUser:
    """Those at a listed place that was public by then, or that a verified check-in had opened."""
    rows, deletions = catalogue.rows, dataset.place_deletions
    listed = {
        user_id: [
            event
            for event in events
            if (place_id := unmarked(event.subject)) in rows
            and event.time > deletions.get(place_id, 0)
        ]
        for user_id, events in dataset.check_ins.items()
    }
    first_visits = defaultdict(list)
    for events in listed.values():
        for place_id, time in first_times(events, only_verified=True).items():
            first_visits[place_id].append(time)
    for times in first_visits.values():
        times.sort()

    def usable(events: list[Event]) -> list[Event]:
        kept, opened = [], set()
        for event in events:
            row = rows[place_id := unmarked(event.subject)]
            visitors = first_visits.get(place_id, [])
            if is_verified(event.subject) and opens(event.time, catalogue.moved.get(row, 0)):
                opened.add(row)
            if row in opened or catalogue.would_be_public(row, bisect_left(visitors, event.time)):
                kept.append(event)
        return kept

    return {user_id: kept for user_id, events in listed.items() if (kept := usable(events))}


def first_times(events: list[Event], only_verified: bool) -> dict[str, int]:
    """Of one user's check-ins, oldest first: the first at each place, by its id."""
    return {
        unmarked(event.subject): event.time
        for event in reversed(events)
        if not only_verified or is_verified(event.subject)
    }
