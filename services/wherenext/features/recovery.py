"""Keeps the store's checkpoints, and rebuilds what the store has lost. Every worker runs it."""

import asyncio
import logging

from prometheus_client import Counter, Gauge

from wherenext.common import clock
from wherenext.domain.codec import new_stored
from wherenext.features.processor import EventProcessor
from wherenext.features.replay import replay
from wherenext.process.lifecycle import when_available
from wherenext.settings import Settings
from wherenext.storage.log.kafka import KafkaLog, Progress
from wherenext.storage.store import Checkpoint, Store, Write
from wherenext.storage.store.checkpoints import are_current, parse_checkpoint
from wherenext.v1.state_pb2 import StoredCheckpoint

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
        self._own_lease = 0

    async def begin(self) -> None:
        """Before the agent starts. A new consumer group needs no replay: it will read the log."""
        progress = await when_available(self._log.progress)
        if not any(each.committed for each in progress):
            await when_available(lambda: self._check(is_new=True))

    async def run(self) -> None:
        while True:
            await when_available(self._check)
            await asyncio.sleep(1)

    async def _check(self, is_new: bool = False) -> None:
        # Offsets before checkpoints. If the checkpoint's run is still the server's, that same run
        # took every write that these offsets stand for.
        progress = await self._log.progress()
        LAG.set(sum(each.lag for each in progress))
        self._held = await self._store.checkpoints()
        stored = {each.key: parse_checkpoint(each) for each in self._held}
        held_through = {
            each.name: min(each.span.stop, *(s.offsets.get(each.name, 0) for s in stored.values()))
            for each in progress
        }
        went_back = any(s.sequence < self._sequences.get(key, 0) for key, s in stored.items())
        self._sequences = {key: s.sequence for key, s in stored.items()}
        expired_unread = any(held_through[each.name] < each.span.start for each in progress)
        first = next(iter(stored.values()))
        try:
            if are_current(self._held) and not (went_back or expired_unread):
                GAPS.set(len(first.gaps))
                offsets = {
                    each.name: max(each.committed, held_through[each.name]) for each in progress
                }
                if offsets != held_through:
                    await self._write(offsets, list(first.gaps), is_consistent=True)
            elif first.lease_micros < clock.now() or first.lease_micros == self._own_lease:
                await self._rebuild(held_through, is_new)
        except _Overtaken:
            pass

    async def _rebuild(self, held_through: dict[str, int], is_new: bool) -> None:
        await self._write(held_through, [])
        # To the log's end: the store may also have lost writes that are not committed yet.
        progress = await self._log.progress()
        if is_new:
            progress = [p._replace(span=range(p.span.start, p.span.start)) for p in progress]
        if missing := sum(each.span.stop - held_through.get(each.name, 0) for each in progress):
            logger.warning("the store may have lost writes: replaying %d records", missing)
            REBUILDS.inc()
        gaps: list[str] = []
        async for batch in replay(self._settings, self._log, progress, held_through, gaps):
            await self._processor.write(batch)
            if self._own_lease - clock.now() < _LEASE // 2:
                await self._write(held_through, [])
        await self._write(_ends(progress), gaps, is_consistent=True)
        for gap in gaps:
            logger.error("the store is rebuilt without %s: neither log nor archive has them", gap)
        GAPS.set(len(gaps))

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


def _ends(progress: list[Progress]) -> dict[str, int]:
    return {each.name: each.span.stop for each in progress}
