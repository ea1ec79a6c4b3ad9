"""A data folder's content, in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from wherenext.common import clock
from wherenext.domain.events import Event, in_order
from wherenext.domain.kinds import EVENT_KINDS, KIND_OF_TASK, EventKind, TaskName
from wherenext.domain.places import apply_deletion, apply_update, parse_place
from wherenext.domain.weather import apply_observation, cell_and_day, parse_weather
from wherenext.domain.window import user_hash
from wherenext.ranking.catalogue import Catalogue
from wherenext.storage.batch import DecodedBatch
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
    interactions: EventsByUser = field(default_factory=dict)
    places: list[Place] = field(default_factory=list)  # updates, each with its update_time
    weather: list[WeatherObservation] = field(default_factory=list)
    place_deletions: Mapping[str, int] = field(default_factory=dict)  # each place's latest
    banned: list[str] = field(default_factory=list)  # phrases
    hash_of: Callable[[str], bytes] = user_hash  # the archive's users are hashes already

    def events(self, kind: EventKind) -> EventsByUser:
        by_user: EventsByUser = getattr(self, kind.name)
        return by_user

    def tasks(self) -> list[TaskName]:
        """Those that it has events for."""
        return [t for t in KIND_OF_TASK if any(self.events(k) for k in EVENT_KINDS if k.task == t)]

    def catalogue(self) -> Catalogue:
        """As the feature service would build it, before anyone has visited."""
        places: dict[str, StoredPlace] = defaultdict(lambda: parse_place(None))
        for update in self.places:
            apply_update(places[update.place_id], update, received=clock.END_OF_TIME)
        for place_id, time in self.place_deletions.items():
            apply_deletion(places[place_id], time)
        days: dict[tuple[int, int], StoredWeather] = defaultdict(lambda: parse_weather(None))
        for observation in self.weather:
            apply_observation(days[cell_and_day(observation)], observation)

        catalogue = Catalogue()
        catalogue.put_stored(dict(sorted(places.items())))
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


def without_removed(dataset: Dataset, removals: DecodedBatch) -> Dataset:
    def surviving(kind: EventKind) -> EventsByUser:
        left = (
            (user_id, removals.kept(kind, dataset.hash_of(user_id), events))
            for user_id, events in dataset.events(kind).items()
        )
        return {user_id: events for user_id, events in left if events}

    kept: dict[str, Any] = {kind.name: surviving(kind) for kind in EVENT_KINDS}
    banned = [folded for folded, ban in removals.bans.items() if ban.is_banned]
    return replace(dataset, place_deletions=removals.place_deletions, banned=banned, **kept)
