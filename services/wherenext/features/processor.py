"""Applies records to the store, in an order that is safe to stop at any point.

Any records may be applied again, by any worker, so delivery only has to be at least once.
"""

from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Sequence
from functools import partial

from prometheus_client import Counter, Histogram

from wherenext.common import clock
from wherenext.domain.cutoff import MAX_HOPS
from wherenext.domain.kinds import CHECK_INS, EVENT_KINDS, INTERACTIONS, EventKind, Topic
from wherenext.errors import Damaged
from wherenext.features.updates import ban_updates, merge_windows, place_updates, weather_updates
from wherenext.process.lifecycle import when_available
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.log import ConsumedRecord, Log, ProducedRecord
from wherenext.storage.records import unpack
from wherenext.storage.repairs import enrol, lost_keys, request_repairs
from wherenext.storage.store import Store, Update, try_writes

RECORDS = Counter("wherenext_records_applied", "Records of the log that reached the store.")
DEAD_LETTERS = Counter("wherenext_dead_letters", "Records that were refused, whole or in part.")
DELAY = Histogram(
    "wherenext_event_delay_seconds",
    "From the log to the store, for the oldest record of each batch.",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 15, 60, 600),
)


class EventProcessor:
    """`note_places` is told which places are active now, so that their weather can be fetched."""

    def __init__(
        self, store: Store, log: Log, note_places: Callable[[Iterable[str]], None]
    ) -> None:
        self._store, self._log, self._note_places = store, log, note_places
        self.is_refilling = False  # the whole history is being replayed, so values may be absent

    async def process(
        self, records: Sequence[ConsumedRecord], commit: Callable[[], Awaitable[None]]
    ) -> None:
        """`commit` moves the consumer past the records. Each step waits out any outage."""
        # 1. Check each item. One that is bad must not stop the worker, or block those behind it.
        batch = unpack(records)
        # 2. Write the state. A crash after this only repeats the writes, which changes nothing.
        await when_available(partial(self.write, batch))
        # 3. Log what was refused. Once the offsets have moved, nothing would read it again.
        letters = [
            ProducedRecord(Topic.DEAD_LETTERS, None, letter.SerializeToString())
            for letter in batch.dead_letters
        ]
        if letters:
            await when_available(partial(self._log.append, letters))
        # 4. Commit, last: an earlier commit would lose the records in a crash. Recovery copies
        # committed offsets into the store's checkpoint, so they too never run ahead of the state.
        await when_available(commit)

        self._note_places(_active_places(batch))
        RECORDS.inc(len(records))
        DEAD_LETTERS.inc(len(letters))
        DELAY.observe((clock.now() - min(record.time for record in records)) / clock.SECOND)

    async def write(self, batch: DecodedBatch, repairing: Container[bytes] = ()) -> None:
        """Step 2, which a rebuild also runs. Every write is a compare-and-set.

        A value that is damaged or lost is passed over and listed for repair, so that it holds up no
        one else. For a key in `repairing`, the batch is its whole history and replaces the value.
        """
        # a. The catalogue, so that a window seldom names a place that scoring has yet to see.
        lasting = place_updates(batch) | ban_updates(batch)
        await self.update(lasting | weather_updates(batch), repairing)
        await enrol(self._store, lasting)
        for kind in EVENT_KINDS:
            await self._write_windows(kind, batch, repairing, MAX_HOPS)

    async def _write_windows(
        self, kind: EventKind, batch: DecodedBatch, repairing: Container[bytes], hops: int
    ) -> None:
        users = list(batch.users(kind))
        while users:
            # b. Merge each user's events and deletions into their window, in memory.
            found = await self._read(list(map(kind.window_key, users)), repairing)
            windows = ((key.removeprefix(kind.window_prefix), value) for key, value in found)
            merged = merge_windows(kind, batch, windows, repairing)
            await request_repairs(self._store, merged.damaged, skipped=True)
            # c. The counts of users, before the windows. A subject in a stored window is taken
            # as counted, so a crash between the two must not leave it uncounted.
            await self.update(merged.counts.updates())
            # d. What merged users leave to others, while their own windows still have it.
            if merged.bequests and hops:
                await self._write_windows(kind, merged.bequests, (), hops - 1)
            # e. The windows. Where another worker wrote first, merge again with its window:
            # overwriting it would lose that worker's events.
            overtaken = await try_writes(self._store, merged.writes)
            users = [key.removeprefix(kind.window_prefix) for key in overtaken]
            # f. The roster, last: a window that it names must exist, or it would seem lost.
            await enrol(self._store, merged.to_enrol)

    async def update(self, updates: dict[bytes, Update], repairing: Container[bytes] = ()) -> None:
        """Reads, changes and writes each key, until no other worker comes in between."""
        keys = list(updates)
        while keys:
            writes, damaged = [], []
            for key, value in await self._read(keys, repairing):
                try:
                    writes.append(updates[key](key, value))
                except Damaged:
                    if key in repairing:
                        writes.append(updates[key](key, None)._replace(expected=value))
                    else:
                        damaged.append(key)
            await request_repairs(self._store, damaged, skipped=True)
            keys = await try_writes(self._store, [w for w in writes if w.value != w.expected])

    async def _read(
        self, keys: list[bytes], repairing: Container[bytes]
    ) -> list[tuple[bytes, bytes | None]]:
        """Without the keys whose value is lost: new records must not start it over."""
        found = list(zip(keys, await self._store.read(keys), strict=True))
        absent = [key for key, value in found if value is None and key not in repairing]
        lost = set() if self.is_refilling else set(await lost_keys(self._store, absent))
        await request_repairs(self._store, lost, skipped=True)
        return [(key, value) for key, value in found if key not in lost]


def _active_places(batch: DecodedBatch) -> Iterator[str]:
    yesterday = clock.now() - clock.DAY
    yield from (place.place_id for place, received in batch.places if received > yesterday)
    for kind in (CHECK_INS, INTERACTIONS):
        for events in batch.events[kind].values():
            yield from (kind.subject.item_id(e.subject) for e in events if e.time > yesterday)
