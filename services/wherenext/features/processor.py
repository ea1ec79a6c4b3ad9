"""Applies a batch of records to the store. Any batch may be applied again, by any worker."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from prometheus_client import Counter, Histogram

from wherenext.common import clock
from wherenext.domain import unverified
from wherenext.domain.keys import CHECK_INS_PREFIX, QUERIES_PREFIX, WEATHER_PREFIX
from wherenext.domain.places import apply_update, parse_place, place_key
from wherenext.domain.weather import apply_observation, cell_and_day, parse_weather
from wherenext.domain.window import Event, Window, parse_window
from wherenext.domain.window_append import append_event, can_append
from wherenext.features.user_counts import UserCountUpdates
from wherenext.process.lifecycle import when_available
from wherenext.storage.log import ConsumedRecord, Log, ProducedRecord, Topic
from wherenext.storage.records import DecodedBatch, unpack
from wherenext.storage.store import Store, Write
from wherenext.v1.resources_pb2 import WeatherObservation

RECORDS = Counter("wherenext_records_applied", "Records of the log that reached the store.")
DEAD_LETTERS = Counter("wherenext_dead_letters", "Records that were refused, whole or in part.")
DELAY = Histogram(
    "wherenext_event_delay_seconds",
    "From the log to the store, for the oldest record of each batch.",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 15, 60, 600),
)

_FEW_EVENTS = 16  # with more, decoding the window once is cheaper


class EventProcessor:
    """`note_places` hears where things are happening now, which is where weather matters."""

    def __init__(
        self, state: Store, log: Log, note_places: Callable[[Iterable[str]], None]
    ) -> None:
        self._store, self._log, self._note_places = state, log, note_places

    async def apply(self, records: Sequence[ConsumedRecord]) -> None:
        """Returns only when the store has all of it, however long an outage lasts."""
        batch = unpack(records)
        await when_available(lambda: self.write(batch))
        letters = [
            ProducedRecord(Topic.DEAD_LETTERS, None, letter.SerializeToString())
            for letter in batch.dead_letters
        ]
        if letters:
            await when_available(lambda: self._log.append(letters))
        self._note_places(_places_of_today(batch))
        RECORDS.inc(len(records))
        DEAD_LETTERS.inc(len(letters))
        DELAY.observe((clock.now() - min(consumed.time for consumed in records)) / clock.SECOND)

    async def write(self, batch: DecodedBatch) -> None:
        await self._update_places(batch)
        await self._update_weather(batch.weather)
        await self._update_windows(batch, CHECK_INS_PREFIX)
        await self._update_windows(batch, QUERIES_PREFIX)

    async def _update_windows(self, batch: DecodedBatch, kind: bytes) -> None:
        arrivals = batch.check_ins if kind == CHECK_INS_PREFIX else batch.queries
        users = list(arrivals.keys() | batch.deletions.keys())
        while users:
            turnouts, writes = UserCountUpdates(kind), []
            values = await self._store.read([kind + user for user in users])
            for user, value in zip(users, values, strict=True):
                merged = _merged(user, value, arrivals.get(user, []), batch, turnouts)
                if merged != value:
                    writes.append(Write(kind + user, value, merged))
            # Crowds first: a subject in a stored window is taken as counted, so a crash between
            # the two steps must not leave it uncounted.
            await self._revise(turnouts.keys(), turnouts.revise)
            users = [key.removeprefix(kind) for key in await self._compare_and_set(writes)]

    async def _update_places(self, batch: DecodedBatch) -> None:
        updates = defaultdict(list)
        for place, received in batch.places:
            updates[place_key(place.place_id)].append((place, received))

        def revise(key: bytes, value: bytes | None) -> Write:
            stored = parse_place(value)
            for place, received in updates[key]:
                apply_update(stored, place, received)
            return Write(key, value, stored.SerializeToString(), publish_change=True)

        await self._revise(updates, revise)

    async def _update_weather(self, observations: list[WeatherObservation]) -> None:
        days = defaultdict(list)
        for observation in observations:
            days[WEATHER_PREFIX + b"%d:%d" % cell_and_day(observation)].append(observation)

        def revise(key: bytes, value: bytes | None) -> Write:
            stored = parse_weather(value)
            for observation in days[key]:
                apply_observation(stored, observation)
            return Write(key, value, stored.SerializeToString(), publish_change=True)

        await self._revise(days, revise)

    async def _revise(
        self, keys: Iterable[bytes], revise: Callable[[bytes, bytes | None], Write]
    ) -> None:
        pending = list(keys)
        while pending:
            writes = map(revise, pending, await self._store.read(pending))
            pending = await self._compare_and_set(
                [write for write in writes if write.value != write.expected]
            )

    async def _compare_and_set(self, writes: list[Write]) -> list[bytes]:
        """Returns the keys that another worker changed meanwhile, which must be read again."""
        made = await self._store.compare_and_set(writes) if writes else []
        return [write.key for write, is_made in zip(writes, made, strict=True) if not is_made]


def _merged(
    user: bytes,
    value: bytes | None,
    events: list[Event],
    batch: DecodedBatch,
    turnouts: UserCountUpdates,
) -> bytes:
    if len(events) <= _FEW_EVENTS and user not in batch.deletions:
        stored, events = parse_window(value), sorted(events)
        if can_append(stored, value or b"", events):
            for event in events:
                if append_event(stored, event):
                    turnouts.join(user, [event.subject])
            return stored.SerializeToString()
    before = Window.decode(value)
    after = before.merged(events, batch.deletions.get(user, 0))
    turnouts.note(user, before, events, after, batch.counts_left.get(user, ()))
    return value if value and after == before else after.encode()


def _places_of_today(batch: DecodedBatch) -> Iterator[str]:
    yesterday = clock.now() - clock.DAY
    yield from (place.place_id for place, received in batch.places if received > yesterday)
    for events in batch.check_ins.values():
        yield from (
            unverified.place_id_of(event.subject) for event in events if event.time > yesterday
        )
