"""A data folder's content, in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from wherenext.domain.kinds import EVENT_KINDS, KIND_OF_TASK, EventKind, TaskName
from wherenext.domain.places import apply_update, parse_place
from wherenext.domain.weather import apply_observation, cell_and_day, parse_weather
from wherenext.domain.window import Event, in_order, user_hash
from wherenext.ranking.catalogue import Catalogue
from wherenext.v1.resources_pb2 import Place, WeatherObservation
from wherenext.v1.state_pb2 import StoredPlace, StoredWeather

EventsByUser = dict[str, list[Event]]  # by user id; each event once, oldest first


def events_by_user(events: Iterable[tuple[str, Event]]) -> EventsByUser:
    by_user: EventsByUser = defaultdict(list)
    for user_id, event in events:
        by_user[user_id].append(event)
    return {user_id: in_order(by_user[user_id])[::-1] for user_id in sorted(by_user)}


@dataclass
class Dataset:
    name: str
    # A field for each EventKind, under its name.
    check_ins: EventsByUser = field(default_factory=dict)
    queries: EventsByUser = field(default_factory=dict)
    places: list[Place] = field(default_factory=list)  # updates, each with its update_time
    weather: list[WeatherObservation] = field(default_factory=list)
    hash_of: Callable[[str], bytes] = user_hash  # the archive's users are hashes already

    def events(self, kind: EventKind) -> EventsByUser:
        by_user: EventsByUser = getattr(self, kind.name)
        return by_user

    def tasks(self) -> list[TaskName]:
        """Those that it has events for."""
        return [task for task, kind in KIND_OF_TASK.items() if self.events(kind)]

    def catalogue(self) -> Catalogue:
        """As the feature service would build it, before anyone has visited."""
        places: dict[str, StoredPlace] = defaultdict(lambda: parse_place(None))
        for update in self.places:
            apply_update(places[update.place_id], update, received=0)
        days: dict[tuple[int, int], StoredWeather] = defaultdict(lambda: parse_weather(None))
        for observation in self.weather:
            apply_observation(days[cell_and_day(observation)], observation)

        catalogue = Catalogue()
        for place_id in sorted(places):
            catalogue.put(places[place_id].place, visitor_count=0)
        for day in days.values():
            catalogue.weather.put(day)
        return catalogue


def count_events(by_user: EventsByUser) -> int:
    return sum(map(len, by_user.values()))


def without_rare_places(dataset: Dataset, min_visits: int) -> Dataset:
    """The papers' filter. It counts over the whole period, so it makes any split easier."""
    visits = Counter(event.subject for events in dataset.check_ins.values() for event in events)
    check_ins = {
        user_id: kept
        for user_id, events in dataset.check_ins.items()
        if (kept := [event for event in events if visits[event.subject] >= min_visits])
    }
    places = [place for place in dataset.places if visits[place.place_id] >= min_visits]
    return replace(dataset, check_ins=check_ins, places=places)


def without_deleted(dataset: Dataset, deletions: Mapping[bytes, int]) -> Dataset:
    def surviving(by_user: EventsByUser) -> EventsByUser:
        cutoffs = {user: deletions.get(dataset.hash_of(user), 0) for user in by_user}
        kept = {u: [e for e in events if e.survives(cutoffs[u])] for u, events in by_user.items()}
        return {user: events for user, events in kept.items() if events}

    kept: dict[str, Any] = {kind.name: surviving(dataset.events(kind)) for kind in EVENT_KINDS}
    return replace(dataset, **kept)
