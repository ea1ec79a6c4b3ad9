"""What a batch changes in the store's values. Nothing here reads or writes the store."""

from collections import defaultdict
from collections.abc import Iterable

from wherenext.domain.keys import WEATHER_PREFIX
from wherenext.domain.kinds import EventKind
from wherenext.domain.places import apply_update, parse_place, place_key
from wherenext.domain.weather import apply_observation, cell_and_day, parse_weather
from wherenext.domain.window import Event, Window, parse_window
from wherenext.domain.window_append import append_event, can_append
from wherenext.features.user_counts import UserCountUpdates
from wherenext.storage.records import DecodedBatch
from wherenext.storage.store import Update, Write

_FEW_EVENTS = 16  # with more, decoding the window once is cheaper than appending each


def place_updates(batch: DecodedBatch) -> dict[bytes, Update]:
    by_key = defaultdict(list)
    for place, received in batch.places:
        by_key[place_key(place.place_id)].append((place, received))

    def update(key: bytes, value: bytes | None) -> Write:
        stored = parse_place(value)
        for place, received in by_key[key]:
            apply_update(stored, place, received)
        return Write(key, value, stored.SerializeToString(), publish_change=True)

    return dict.fromkeys(by_key, update)


def weather_updates(batch: DecodedBatch) -> dict[bytes, Update]:
    by_key = defaultdict(list)
    for observation in batch.weather:
        by_key[WEATHER_PREFIX + b"%d:%d" % cell_and_day(observation)].append(observation)

    def update(key: bytes, value: bytes | None) -> Write:
        stored = parse_weather(value)
        for observation in by_key[key]:
            apply_observation(stored, observation)
        return Write(key, value, stored.SerializeToString(), publish_change=True)

    return dict.fromkeys(by_key, update)


def merge_windows(
    kind: EventKind, batch: DecodedBatch, windows: Iterable[tuple[bytes, bytes | None]]
) -> tuple[list[Write], UserCountUpdates]:
    """`windows` are users with their stored values. Returns the windows and counts that change."""
    writes, counts, arrivals = [], UserCountUpdates(kind.subject), batch.events[kind]
    for user, value in windows:
        merged = _merged(user, value, arrivals.get(user, []), batch, counts)
        if merged != value:
            writes.append(Write(kind.window_key(user), value, merged))
    return writes, counts


def _merged(
    user: bytes,
    value: bytes | None,
    events: list[Event],
    batch: DecodedBatch,
    counts: UserCountUpdates,
) -> bytes:
    if len(events) <= _FEW_EVENTS and user not in batch.deletions:
        stored, events = parse_window(value), sorted(events)
        if can_append(stored, value or b"", events):
            for event in events:
                if append_event(stored, event):
                    counts.add(user, [event.subject])
            return stored.SerializeToString()
    before = Window.decode(value)
    after = before.merged(events, batch.deletions.get(user, 0))
    counts.note_merge(user, before, events, after, batch.counts_left.get(user, ()))
    return value if value and after == before else after.encode()
