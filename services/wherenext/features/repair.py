"""Works damaged and lost values out again from the archive and the log. Every worker runs it."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator
from typing import Any

from prometheus_client import Counter

from wherenext.domain.cutoff import with_forebears
from wherenext.domain.keys import PHRASE_PREFIX, PLACE_PREFIX, WEATHER_PREFIX
from wherenext.domain.kinds import EVENT_KINDS, Topic
from wherenext.domain.phrases import parse_phrase, phrase_key
from wherenext.domain.places import parse_place, place_key
from wherenext.domain.weather import parse_weather
from wherenext.domain.window import parse_window
from wherenext.errors import Damaged
from wherenext.features.processor import EventProcessor
from wherenext.features.replay import REPLAY_ORDER, Replay
from wherenext.features.updates import weather_key
from wherenext.features.user_counts import UserCountUpdates
from wherenext.process.lifecycle import when_available
from wherenext.settings import Settings
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.log import Log
from wherenext.storage.repairs import finish_repairs, pending_repairs
from wherenext.storage.store import Store, Write

logger = logging.getLogger(__name__)
REPAIRS = Counter("wherenext_repairs", "Damaged or lost values that were worked out again.")

_PARSERS = {PLACE_PREFIX: parse_place, PHRASE_PREFIX: parse_phrase, WEATHER_PREFIX: parse_weather}


class Repairer:
    def __init__(
        self, settings: Settings, store: Store, log: Log, processor: EventProcessor
    ) -> None:
        self._settings, self._store, self._log, self._processor = settings, store, log, processor

    async def run(self) -> None:
        while True:
            await when_available(self.repair)
            await asyncio.sleep(1)

    async def repair(self) -> None:
        """One pass over the history serves all that are waiting."""
        if not (pending := await pending_repairs(self._store)):
            return
        keys, history = list(pending), _History(pending)
        replay = Replay(self._settings, self._log)
        for topic in REPLAY_ORDER if history.has_counts else (Topic.DELETIONS, Topic.EVENTS):
            if not history.has_counts:
                replay.users = history.sources()
            async for batch in replay.everything(topic):
                history.add(batch)

        broken = await self._broken(keys)
        await self._processor.write(history.batch, repairing=pending)
        for counts in history.counts():
            updates = {key: update for key, update in counts.updates().items() if key in pending}
            await self._processor.update(updates, repairing=pending)
        # What is broken still has no history, and so is empty.
        await self._store.compare_and_set(
            [
                Write(key, value, _parser(key)(None).SerializeToString())
                for key, value in await self._broken(keys)
            ]
        )
        await finish_repairs(self._store, pending)
        if broken:
            REPAIRS.inc(len(broken))
            logger.warning("repaired %d values that were damaged or lost", len(broken))

    async def _broken(self, keys: list[bytes]) -> list[tuple[bytes, bytes | None]]:
        broken = []
        for key, value in zip(keys, await self._store.read(keys), strict=True):
            try:
                _parser(key)(value or b"")  # empty bytes are damaged, so a lost value counts too
            except Damaged:
                broken.append((key, value))
        return broken


def _parser(key: bytes) -> Callable[[bytes | None], Any]:
    return next((parse for start, parse in _PARSERS.items() if key.startswith(start)), parse_window)


class _History:
    """All that the values at some keys depend on."""

    def __init__(self, keys: Collection[bytes]) -> None:
        self._keys, self.batch, self._counted = keys, DecodedBatch(), DecodedBatch()
        self.has_counts = any(key.startswith(tuple(_PARSERS)) for key in keys)
        for kind in EVENT_KINDS:
            for key in keys:
                if key.startswith(kind.window_prefix):
                    self.batch.events[kind][key.removeprefix(kind.window_prefix)] = []
        self._users = {user for by_user in self.batch.events.values() for user in by_user}

    def sources(self) -> set[bytes]:
        """The users whose events its windows need, going by the merges that it has been given."""
        return with_forebears(self._counted.deletions, self._users)

    def add(self, other: DecodedBatch) -> None:
        keys, batch = self._keys, self.batch
        other.follow_merges(self._counted.deletions)
        self._counted.add_removals(other)
        batch.add_removals(
            DecodedBatch(
                deletions={u: c for u, c in other.deletions.items() if u in self._users},
                event_deletions={
                    kind: {u: each for u, each in by_user.items() if u in batch.events[kind]}
                    for kind, by_user in other.event_deletions.items()
                },
                place_deletions={
                    p: t for p, t in other.place_deletions.items() if place_key(p) in keys
                },
                bans={text: ban for text, ban in other.bans.items() if phrase_key(text) in keys},
            )
        )
        batch.places += (
            (place, received)
            for place, received in other.places
            if place_key(place.place_id) in keys or place_key(place.merged_into) in keys
        )
        batch.weather += (seen for seen in other.weather if weather_key(seen) in keys)
        for kind, by_user in other.events.items():
            for user, events in by_user.items():
                if user in batch.events[kind]:
                    batch.events[kind][user] += events
                for event in events if self.has_counts else ():
                    if any(key in keys for key in kind.subject.counted_under(event.subject)):
                        self._counted.events[kind][user].append(event)

    def counts(self) -> Iterator[UserCountUpdates]:
        for kind, by_user in self._counted.events.items():
            counts = UserCountUpdates(kind.subject)
            for user, events in by_user.items():
                counts.add(user, self._counted.kept(kind, user, events))
            yield counts
