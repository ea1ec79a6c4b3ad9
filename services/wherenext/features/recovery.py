"""Keeps the store's checkpoints, and rebuilds what the store has lost. Every worker runs it."""

import asyncio
import logging

from prometheus_client import Counter, Gauge

from wherenext.common import clock
from wherenext.domain.codec import new_stored, parse_or_reset
from wherenext.domain.keys import CHECKPOINT_KEY, PLACE_PREFIX
from wherenext.domain.kinds import EVENT_KINDS, Topic
from wherenext.errors import WherenextError
from wherenext.features.processor import EventProcessor
from wherenext.features.replay import REPLAY_ORDER, Replay
from wherenext.process.lifecycle import forever, running, when_available
from wherenext.settings import Settings
from wherenext.storage.log import Log
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.repairs import enrol
from wherenext.storage.store import Checkpoint, Store, Write
from wherenext.storage.store.checkpoints import are_current, parse_checkpoint
from wherenext.v1.state_pb2 import StoredCheckpoint, StoredPlace

logger = logging.getLogger(__name__)
LAG = Gauge("wherenext_consumer_lag_records", "Records that the whole group has yet to apply.")
REBUILDS = Counter("wherenext_rebuilds", "Replays into a store that may have lost writes.")
GAPS = Gauge("wherenext_rebuild_gaps", "Runs of records that the last rebuild could not find.")

_LEASE = 10 * clock.SECOND


class _Overtaken(Exception):
    """Another worker wrote the checkpoints, or the store changed again."""


class Recovery:
    def __init__(
        self, settings: Settings, store: Store, log: KafkaLog, processor: EventProcessor
    ) -> None:
        self._settings, self._store, self._log, self._processor = settings, store, log, processor
        self._held: list[Checkpoint] = []  # as last read or written
        self._sequences: dict[bytes, int] = {}
        self._own_lease, self._log_id = 0, ""
        self._lacks_times, self._has_added_times = False, False

    async def begin(self) -> None:
        """Before the agent starts. A new consumer group will read the log's events by itself."""
        await when_available(self._require_the_same_log)
        await when_available(self._log.rewind_stale_offsets)
        progress = await when_available(self._log.progress)
        if not any(each.committed for each in progress):
            await when_available(lambda: self._check(is_new=True))

    async def run(self) -> None:
        await when_available(self._check)
        async with running(self._add_visit_times()):
            while True:
                await asyncio.sleep(1)
                await when_available(self._check)

    async def _add_visit_times(self) -> None:
        """Once, after an upgrade. It only adds to the store, so serving goes on meanwhile."""

        async def replay() -> None:
            async for batch in Replay(self._settings, self._log).everything(Topic.EVENTS):
                if not self._lacks_times:  # another worker has finished
                    return
                await self._processor.write(batch)

        if self._lacks_times:
            logger.info("replaying the events once, for the times of visits")
            await when_available(replay)
            self._has_added_times = True
        await forever()

    async def _check(self, is_new: bool = False) -> None:
        # Offsets before checkpoints. If the checkpoint's run is still the server's, that same run
        # took every write that these offsets stand for.
        progress = await self._log.progress()
        await self._require_the_same_log()
        LAG.set(sum(each.lag for each in progress))
        self._held = await self._store.checkpoints()
        stored = {each.key: self._of_this_log(parse_checkpoint(each)) for each in self._held}
        held_through = {
            each.name: min(each.span.stop, *(s.offsets.get(each.name, 0) for s in stored.values()))
            for each in progress
        }
        lacks_archive = not all(s.holds_archive for s in stored.values())
        self._processor.is_refilling = lacks_archive
        lacked_times = any(s.lacks_visit_times for s in stored.values())
        self._lacks_times = lacked_times and not self._has_added_times
        went_back = any(s.sequence < self._sequences.get(key, 0) for key, s in stored.items())
        self._sequences = {key: s.sequence for key, s in stored.items()}
        expired_unread = any(held_through[each.name] < each.span.start for each in progress)
        first = next(iter(stored.values()))
        if first.sequence and not first.log_id:  # of version 1, which kept no roster
            await self._enrol_everything()
        try:
            if are_current(self._held) and not (lacks_archive or went_back or expired_unread):
                GAPS.set(len(first.gaps))
                offsets = {
                    each.name: max(each.committed, held_through[each.name]) for each in progress
                }
                if offsets != held_through or not first.log_id or lacked_times > self._lacks_times:
                    await self._write(offsets, list(first.gaps), is_consistent=True)
            elif first.lease_micros < clock.now() or first.lease_micros == self._own_lease:
                await self._rebuild(held_through, is_new)
        except _Overtaken:
            pass

    async def _require_the_same_log(self) -> None:
        log_id = await self._log.identity()
        if self._log_id not in ("", log_id):  # Faust would go on from the old log's offsets
            raise WherenextError("Kafka's topics were replaced: this worker must start again")
        self._log_id = log_id

    async def _enrol_everything(self) -> None:
        for kind in EVENT_KINDS:
            async for page in self._store.scan(kind.window_prefix):
                await enrol(self._store, (key for key, _ in page))
        async for page in self._store.scan(PLACE_PREFIX):
            # Not one that is only counted, which goes with its last visitor.
            published = (k for k, value in page if parse_or_reset(StoredPlace, value).set_micros)
            await enrol(self._store, published)

    def _of_this_log(self, stored: StoredCheckpoint) -> StoredCheckpoint:
        """Another log's offsets say nothing of what the store holds."""
        if stored.log_id not in ("", self._log_id):
            stored.offsets.clear()
            stored.holds_archive = False
        return stored

    async def _rebuild(self, held_through: dict[str, int], is_new: bool) -> None:
        await self._write(held_through, [])
        # To the log's end: the store may also have lost writes that are not committed yet. A new
        # group's events can wait for the agent, but what hides or deletes must not.
        progress = await self._log.progress()
        ends = {
            p.name: p.span.start if is_new and p.topic == Topic.EVENTS else p.span.stop
            for p in progress
        }
        replay, is_announced = Replay(self._settings, self._log), False
        for topic in REPLAY_ORDER:
            wanted = {
                p.partition: range(held_through.get(p.name, 0), ends[p.name])
                for p in progress
                if p.topic == topic
            }
            async for batch in replay.batches(topic, wanted, self._processor.is_refilling):
                if not (is_announced or is_new):
                    logger.warning("the store may have lost writes: replaying them")
                    REBUILDS.inc()
                    is_announced = True
                await self._processor.write(batch)
                if self._own_lease - clock.now() < _LEASE // 2:
                    await self._write(held_through, [])
        await self._write(ends, replay.gaps, is_consistent=True)
        self._processor.is_refilling = False
        GAPS.set(len(replay.gaps))

    async def _write(
        self, offsets: dict[str, int], gaps: list[str], is_consistent: bool = False
    ) -> None:
        if await self._store.checkpoints() != self._held:
            raise _Overtaken
        lease = 0 if is_consistent else clock.now() + _LEASE
        sequence = max(self._sequences.values()) + 1
        renewed = [
            each._replace(
                value=new_stored(
                    StoredCheckpoint,
                    run_id=each.run_id if is_consistent else "",
                    offsets=offsets,
                    sequence=sequence,
                    lease_micros=lease,
                    gaps=gaps,
                    log_id=self._log_id,
                    lacks_visit_times=self._lacks_times,
                    holds_archive=is_consistent or not self._processor.is_refilling,
                ).SerializeToString()
            )
            for each in self._held
        ]
        writes = [
            Write(old.key, old.value, new.value or b"")
            for old, new in zip(self._held, renewed, strict=True)
        ]
        for some in filter(None, (writes[:1], writes[1:])):  # only one worker can win the first
            if not all(await self._store.compare_and_set(some)):
                raise _Overtaken
        self._held, self._own_lease = renewed, lease
        self._sequences = dict.fromkeys(self._sequences, sequence)


async def restore_embedded(
    settings: Settings, store: Store, log: Log, processor: EventProcessor
) -> None:
    """SQLite loses no write, so its store needs a replay only if it is new or upgraded."""
    [value] = await store.read([CHECKPOINT_KEY])
    if value is not None and not parse_or_reset(StoredCheckpoint, value).lacks_visit_times:
        return
    replay, processor.is_refilling = Replay(settings, log), value is None
    for topic in REPLAY_ORDER:
        async for batch in replay.everything(topic):
            await processor.write(batch)
    processor.is_refilling = False
    done = new_stored(StoredCheckpoint, holds_archive=True).SerializeToString()
    await store.compare_and_set([Write(CHECKPOINT_KEY, value, done)])
