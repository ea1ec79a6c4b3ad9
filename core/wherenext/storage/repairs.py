"""Notices values that the store has lost or damaged, and lists them for the feature service.

A roster names every window, place and ban that has been written, so that a lost one differs from
one that is new.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from wherenext.domain.codec import new_stored, parse_or_reset
from wherenext.domain.keys import REPAIRS_KEY, ROSTER_PREFIX
from wherenext.errors import Damaged
from wherenext.storage.store import Store, Write, try_writes
from wherenext.v1.state_pb2 import StoredRepairs, StoredRoster

T = TypeVar("T")
Repairs = dict[bytes, int]  # by key: how often a worker has passed over records for it


async def enrol(store: Store, written_keys: Iterable[bytes]) -> None:
    """Their values must never be deleted from now on."""
    entries = defaultdict(list)
    for roster_key, entry in map(_roster_entry, written_keys):
        entries[roster_key].append(entry)
    keys = list(entries)
    while keys:
        writes = []
        for key, value in zip(keys, await store.read(keys), strict=True):
            roster = parse_or_reset(StoredRoster, value)
            if new := b"".join(entry for entry in entries[key] if entry not in roster.entries):
                roster.entries += new
                writes.append(Write(key, value, roster.SerializeToString()))
        keys = await try_writes(store, writes)


async def lost_keys(store: Store, absent_keys: Sequence[bytes]) -> list[bytes]:
    """Those that were written once."""
    return [key for key, value in await _read_enrolled(store, absent_keys) if value is None]


async def parse_found(
    store: Store, found: Mapping[bytes, bytes | None], parse: Callable[[bytes, bytes | None], T]
) -> tuple[dict[bytes, T], list[bytes]]:
    """Takes values as they were read. Returns the sound ones, and the keys of the rest."""
    reread = dict(await _read_enrolled(store, [key for key in found if found[key] is None]))
    sound = {}
    for key, value in {**found, **reread}.items():
        if value is not None or key not in reread:
            with suppress(Damaged):
                sound[key] = parse(key, value)
    return sound, [key for key in found if key not in sound]


async def _read_enrolled(
    store: Store, absent_keys: Sequence[bytes]
) -> list[tuple[bytes, bytes | None]]:
    """Those that the roster names, read again: one may have been written or repaired meanwhile."""
    if not absent_keys:
        return []
    entries = list(map(_roster_entry, absent_keys))
    rosters = await store.read([roster_key for roster_key, _ in entries])
    enrolled = [
        key
        for key, (_, entry), roster in zip(absent_keys, entries, rosters, strict=True)
        if roster and entry in parse_or_reset(StoredRoster, roster).entries
    ]
    return list(zip(enrolled, await store.read(enrolled), strict=True))


async def pending_repairs(store: Store) -> Repairs:
    return _parsed(*await store.read([REPAIRS_KEY]))


async def request_repairs(store: Store, keys: Collection[bytes], skipped: bool = False) -> None:
    """`skipped` says that records for them were passed over, so a repair under way is too early."""
    if keys:
        await _change(store, lambda now: now | {key: now.get(key, 0) + skipped for key in keys})


async def finish_repairs(store: Store, done: Repairs) -> None:
    """`done` is what was pending when the repair began."""
    await _change(store, lambda now: dict(now.items() - done.items()))


async def _change(store: Store, change: Callable[[Repairs], Repairs]) -> None:
    while True:
        [value] = await store.read([REPAIRS_KEY])
        stored = new_stored(StoredRepairs)
        for key, skips in sorted(change(_parsed(value)).items()):
            stored.entries.add(key=key, skips=skips)
        changed = stored.SerializeToString() if stored.entries else None
        if changed == value or not await try_writes(store, [Write(REPAIRS_KEY, value, changed)]):
            return


def _parsed(value: bytes | None) -> Repairs:
    return {entry.key: entry.skips for entry in parse_or_reset(StoredRepairs, value).entries}


def _roster_entry(key: bytes) -> tuple[bytes, bytes]:
    digest = hashlib.sha256(key).digest()
    return ROSTER_PREFIX + digest[:2], digest[2:10]
