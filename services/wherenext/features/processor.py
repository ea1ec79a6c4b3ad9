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
from wherenext.domain.window_append import can_grow, grow
from wherenext.features.user_counts import Turnouts
from wherenext.process.lifecycle import when_available
from wherenext.storage.log import Log, Logged, Message, Topic
from wherenext.storage.records import Contents, unpack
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


class Features:
    """`note_places` hears where things are happening now, which is where weather matters."""

    def __init__(
        self, state: Store, log: Log, note_places: Callable[[Iterable[str]], None]
    ) -> None:
        self._store, self._log, self._note_places = state, log, note_places

    async def apply(self, batch: Sequence[Logged]) -> None:
        """Returns only when the store has all of it, however long an outage lasts."""
        contents = unpack(batch)
        await when_available(lambda: self.store_contents(contents))
        letters = [
            Message(Topic.DEAD_LETTERS, None, letter.SerializeToString())
            for letter in contents.dead_letters
        ]
        if letters:
            await when_available(lambda: self._log.append(letters))
        self._note_places(_places_of_today(contents))
        RECORDS.inc(len(batch))
        DEAD_LETTERS.inc(len(letters))
        DELAY.observe((clock.now() - min(logged.time for logged in batch)) / clock.SECOND)

    async def store_contents(self, contents: Contents) -> None:
        await self._update_places(contents)
        await self._update_weather(contents.weather)
        await self._update_windows(contents, CHECK_INS_PREFIX)
        await self._update_windows(contents, QUERIES_PREFIX)

    async def _update_windows(self, contents: Contents, kind: bytes) -> None:
        arrivals = contents.check_ins if kind == CHECK_INS_PREFIX else contents.queries
        users = list(arrivals.keys() | contents.deletions.keys())
        while users:
            turnouts, writes = Turnouts(kind), []
            values = await self._store.read([kind + user for user in users])
            for user, value in zip(users, values, strict=True):
                merged = _merged(user, value, arrivals.get(user, []), contents, turnouts)
                if merged != value:
                    writes.append(Write(kind + user, value, merged))
            # Crowds first: a subject in a stored window is taken as counted, so a crash between
            # the two steps must not leave it uncounted.
            await self._revise(turnouts.keys(), turnouts.revise)
            users = [key.removeprefix(kind) for key in await self._swap(writes)]

    async def _update_places(self, contents: Contents) -> None:
        updates = defaultdict(list)
        for place, received in contents.places:
            updates[place_key(place.place_id)].append((place, received))

        def revise(key: bytes, value: bytes | None) -> Write:
            stored = parse_place(value)
            for place, received in updates[key]:
                apply_update(stored, place, received)
            return Write(key, value, stored.SerializeToString(), announce=True)

        await self._revise(updates, revise)

    async def _update_weather(self, observations: list[WeatherObservation]) -> None:
        days = defaultdict(list)
        for observation in observations:
            days[WEATHER_PREFIX + b"%d:%d" % cell_and_day(observation)].append(observation)

        def revise(key: bytes, value: bytes | None) -> Write:
            stored = parse_weather(value)
            for observation in days[key]:
                apply_observation(stored, observation)
            return Write(key, value, stored.SerializeToString(), announce=True)

        await self._revise(days, revise)

    async def _revise(
        self, keys: Iterable[bytes], revise: Callable[[bytes, bytes | None], Write]
    ) -> None:
        pending = list(keys)
        while pending:
            writes = map(revise, pending, await self._store.read(pending))
            pending = await self._swap([write for write in writes if write.value != write.expected])

    async def _swap(self, writes: list[Write]) -> list[bytes]:
        """Returns the keys that another worker changed meanwhile, which must be read again."""
        made = await self._store.swap(writes) if writes else []
        return [write.key for write, is_made in zip(writes, made, strict=True) if not is_made]


def _merged(
    user: bytes, value: bytes | None, events: list[Event], contents: Contents, turnouts: Turnouts
) -> bytes:
    if len(events) <= _FEW_EVENTS and user not in contents.deletions:
        stored, events = parse_window(value), sorted(events)
        if can_grow(stored, value or b"", events):
            for event in events:
                if grow(stored, event):
                    turnouts.join(user, [event.subject])
            return stored.SerializeToString()
    before = Window.decode(value)
    after = before.merged(events, contents.deletions.get(user, 0))
    turnouts.note(user, before, events, after, contents.crowds_left.get(user, ()))
    return value if value and after == before else after.encode()


def _places_of_today(contents: Contents) -> Iterator[str]:
    yesterday = clock.now() - clock.DAY
    yield from (place.place_id for place, received in contents.places if received > yesterday)
    for events in contents.check_ins.values():
        yield from (
            unverified.place_id_of(event.subject) for event in events if event.time > yesterday
        )
