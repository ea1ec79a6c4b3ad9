"""What a batch changes in the store's values. Nothing here reads or writes the store."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from wherenext.domain.codec import encode
from wherenext.domain.keys import WEATHER_PREFIX
from wherenext.domain.kinds import EventKind
from wherenext.domain.phrases import apply_ban, parse_phrase, phrase_key
from wherenext.domain.places import (
    apply_deletion,
    apply_update,
    current,
    moved_time,
    note_duplicates,
    parse_place,
    place_key,
)
from wherenext.domain.subjects import PHRASE
from wherenext.domain.weather import apply_observation, cell_and_day, parse_weather
from wherenext.domain.window import Window, parse_window
from wherenext.domain.window_append import append_event, can_append
from wherenext.errors import Damaged
from wherenext.features.user_counts import UserCountUpdates
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.store import Update, Write
from wherenext.v1.resources_pb2 import WeatherObservation
from wherenext.v1.state_pb2 import StoredPlace

_FEW_EVENTS = 16  # with more, decoding the window once is cheaper than appending each


def place_updates(batch: DecodedBatch) -> dict[bytes, Update]:
    by_key, duplicates = defaultdict(list), defaultdict(list)
    for place, received in batch.places:
        by_key[place_key(place.place_id)].append((place, received))
        if place.merged_into:
            duplicates[place_key(place.merged_into)].append(place.place_id)
    deletions = {place_key(place_id): time for place_id, time in batch.place_deletions.items()}

    def update(key: bytes, value: bytes | None) -> Write:
        stored = parse_place(value)
        before = _as_scoring_sees(stored)
        apply_deletion(stored, deletions.get(key, 0))
        for place, received in by_key.get(key, ()):
            apply_update(stored, place, received)
        if key in duplicates:
            note_duplicates(stored, duplicates[key])
        # A reload that changes only times need not disturb scoring.
        return Write(key, value, encode(stored), _as_scoring_sees(stored) != before)

    return dict.fromkeys([*by_key, *deletions, *duplicates], update)


def _as_scoring_sees(stored: StoredPlace) -> tuple[bytes, int, int]:
    place = current(stored).SerializeToString(deterministic=True)
    return place, moved_time(stored), len(stored.duplicates)


def ban_updates(batch: DecodedBatch) -> dict[bytes, Update]:
    texts = {phrase_key(folded): folded for folded in batch.bans}

    def update(key: bytes, value: bytes | None) -> Write:
        apply_ban(stored := parse_phrase(value), texts[key], batch.bans[texts[key]])
        return Write(key, value, stored.SerializeToString(), publish_change=True)

    return dict.fromkeys(texts, update)


def weather_key(observation: WeatherObservation) -> bytes:
    return WEATHER_PREFIX + b"%d:%d" % cell_and_day(observation)


def weather_updates(batch: DecodedBatch) -> dict[bytes, Update]:
    by_key = defaultdict(list)
    for observation in batch.weather:
        by_key[weather_key(observation)].append(observation)

    def update(key: bytes, value: bytes | None) -> Write:
        stored = parse_weather(value)
        for observation in by_key[key]:
            apply_observation(stored, observation)
        return Write(key, value, stored.SerializeToString(), publish_change=True)

    return dict.fromkeys(by_key, update)


@dataclass
class MergedWindows:
    counts: UserCountUpdates
    writes: list[Write] = field(default_factory=list)
    damaged: list[bytes] = field(default_factory=list)  # keys, as below
    to_enrol: list[bytes] = field(default_factory=list)  # the roster may not have them yet
    bequests: DecodedBatch | None = None  # from merged users to others


def merge_windows(
    kind: EventKind,
    batch: DecodedBatch,
    windows: Iterable[tuple[bytes, bytes | None]],
    repairing: Container[bytes] = (),
) -> MergedWindows:
    """`windows` are users with their stored values."""
    result = MergedWindows(UserCountUpdates(kind.subject))
    for user, value in windows:
        key = kind.window_key(user)
        try:
            merged = _merged(kind, user, value, batch, result)
        except Damaged:
            if key not in repairing:
                result.damaged.append(key)
                continue
            merged = _merged(kind, user, None, batch, result)
        if merged != value:
            result.writes.append(Write(key, value, merged))
        # New; or replayed, perhaps after a crash; or, by its first field, of an earlier format.
        if value is None or merged == value or merged[:2] != value[:2]:
            result.to_enrol.append(key)
    return result


def _merged(
    kind: EventKind, user: bytes, value: bytes | None, batch: DecodedBatch, result: MergedWindows
) -> bytes:
    events, about = batch.events[kind].get(user, []), kind.subject
    if len(events) <= _FEW_EVENTS and batch.has_only_events(kind, user):
        stored, events = parse_window(value), sorted(events)
        if can_append(stored, value or b"", events, about):
            for event in events:
                # A phrase's count has no times, so only a new searcher changes it.
                if append_event(stored, event, about) or about is not PHRASE:
                    result.counts.add(user, [event])
            return stored.SerializeToString()
    before, news = Window.decode(value), batch.news(kind, user)
    after = before.joined(news, about)
    result.counts.note_merge(user, before, news, after, batch.recounted.get(user, ()))
    if after.cutoff.merges:
        deletions = [*before.deletions.items(), *batch.event_deletions[kind].get(user, ())]
        result.bequests = result.bequests or DecodedBatch()
        result.bequests.add_bequests(kind, after.cutoff, [before, news], deletions)
    return value if value and after == before else after.encode()
