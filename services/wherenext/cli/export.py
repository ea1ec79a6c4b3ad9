"""The export command: all that is held about one person."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any

import typer
from google.protobuf.json_format import MessageToDict, SerializeToJsonError
from google.protobuf.message import DecodeError

from wherenext.cli.options import Home, print_json, settings_with
from wherenext.common import clock
from wherenext.domain import unverified
from wherenext.domain.cutoff import Cutoff, owner, with_forebears
from wherenext.domain.events import Event
from wherenext.domain.kinds import EVENT_KINDS, EventKind, Topic
from wherenext.domain.window import Window, user_hash
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.storage.log import ConsumedRecord, Log, read_all
from wherenext.storage.records import lists_of, parse_dead_letter, unpack
from wherenext.v1.records_pb2 import Record

if TYPE_CHECKING:
    from wherenext.storage.archive import Archive

app = typer.Typer()


@app.command()
def export(user_id: str, home: Home = None) -> None:
    """Print, as JSON, all that the store, log, archive and bundles hold about a user."""
    print_json(asyncio.run(everything_about(user_id, settings_with(home=home))))


async def everything_about(user_id: str, settings: Settings) -> dict[str, Any]:
    from wherenext.storage.archive import Archive
    from wherenext.storage.backends import open_log, open_store

    user, models = user_hash(user_id), ModelStore(settings.models)
    async with aclosing(open_store(settings)) as state, aclosing(open_log(settings)) as log:
        windows = await state.read([kind.window_key(user) for kind in EVENT_KINDS])
        logged = {
            str(topic): [item async for item in _logged(log, topic, user_id)]
            for topic in (Topic.EVENTS, Topic.SERVED, Topic.DEAD_LETTERS)
        }
        archive = Archive(settings.archive)
        cutoffs = unpack([each async for each in read_all(log, Topic.DELETIONS)])
        cutoffs.add_removals(archive.removals())
        logged["from_merged_users"] = await _logged_by_others(log, cutoffs.deletions, user)
    decoded = dict(zip(EVENT_KINDS, map(Window.decode, windows), strict=True))
    deletion = max(window.cutoff.deletion for window in decoded.values())
    return {
        "user_id": user_id,
        "backend": settings.backend,
        "erased_through": clock.iso(deletion) if deletion else None,
        "windows": {kind.name: _window(kind, window) for kind, window in decoded.items()},
        "log": logged,
        "archive": _archived(archive, cutoffs.deletions, user),
        "bundles_with_a_vector": [
            version
            for task in DEFAULT_MODELS
            for version in models.versions(task)
            if models.open(task, version).vocabulary.user(user)
        ],
    }


def _window(kind: EventKind, window: Window) -> dict[str, Any]:
    return {
        "events": _events(kind, reversed(window.events)),
        "remembered": {
            unverified.unmarked(trace.subject): clock.iso(trace.time)
            for trace in sorted(window.traces())
        },
        "deletions_of_events": sorted(map(clock.iso, set(window.deletions.values()))),
    }


def _events(kind: EventKind, events: Iterable[Event]) -> list[dict[str, Any]]:
    return [MessageToDict(kind.to_item(event, "")) for event in events]


def _archived(archive: "Archive", cutoffs: Mapping[bytes, Cutoff], user: bytes) -> dict[str, Any]:
    from wherenext.storage.archive_tables import as_batch

    events: dict[EventKind, set[Event]] = {kind: set() for kind in EVENT_KINDS}
    for table in archive.of_users(Topic.EVENTS, with_forebears(cutoffs, [user])):
        (batch := as_batch(Topic.EVENTS, table)).follow_merges(cutoffs)
        for kind in EVENT_KINDS:
            events[kind].update(batch.events[kind][user])
    served = {
        (row["time"], row["kind"], row["list_id"]): {
            "time": clock.iso(row["time"]),
            **{name: row[name] for name in ("version", "items", "list_id", "surface")},
        }
        for table in archive.of_users(Topic.SERVED, [user])
        for row in table.to_pylist()
    }
    archive.require_whole()  # or the answer would look complete
    return {
        **{kind.name: _events(kind, sorted(events[kind])) for kind in EVENT_KINDS},
        "served": [served[each] for each in sorted(served)],
    }


async def _logged_by_others(
    log: Log, cutoffs: Mapping[bytes, Cutoff], user: bytes
) -> list[dict[str, Any]]:
    """The events that are the user's through a merge."""
    found = []
    if others := with_forebears(cutoffs, [user]) - {user}:
        async for consumed in read_all(log, Topic.EVENTS):
            for kind, by_user in unpack([consumed]).events.items():
                for other in others.intersection(by_user):
                    given = (
                        e for e in by_user[other] if owner(cutoffs, other, e.known_since) == user
                    )
                    found += _events(kind, given)
    return found


async def _logged(log: Log, topic: Topic, user_id: str) -> AsyncIterator[dict[str, Any]]:
    user = user_hash(user_id)
    async for consumed in read_all(log, topic):
        if user_id.encode() in consumed.value or user in consumed.value:  # cheaper than decoding
            for _, items in lists_of(_record(consumed)):
                for item in items:
                    if (
                        getattr(item, "user_id", None) == user_id
                        or getattr(item, "user_hash", None) == user
                    ):
                        yield _as_json(item)


def _record(consumed: ConsumedRecord) -> Record:
    """Empty for bytes that cannot be decoded, since nothing says whose they are."""
    with suppress(DecodeError):
        is_letter = consumed.topic == Topic.DEAD_LETTERS
        # As it is stored, whatever its version: a record that is too new is the user's too.
        return Record.FromString(
            parse_dead_letter(consumed.value).value if is_letter else consumed.value
        )
    return Record()


def _as_json(item: Any) -> dict[str, Any]:
    try:
        return MessageToDict(item)
    except (ValueError, SerializeToJsonError):  # a dead letter's time may be out of JSON's range
        return {"text": str(item)}
