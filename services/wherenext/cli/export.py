"""The export command: all that is held about one person."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, suppress
from typing import Any

import typer
from google.protobuf.json_format import MessageToDict, SerializeToJsonError
from google.protobuf.message import DecodeError

from wherenext.cli.options import Home, print_json, settings_with
from wherenext.common import clock
from wherenext.domain import unverified
from wherenext.domain.events import Event
from wherenext.domain.kinds import EVENT_KINDS, EventKind, Topic
from wherenext.domain.window import Window, user_hash
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.storage.log import ConsumedRecord, Log, read_all
from wherenext.storage.records import lists_of, parse_dead_letter
from wherenext.v1.records_pb2 import Record

app = typer.Typer()


@app.command()
def export(user_id: str, home: Home = None) -> None:
    """Print, as JSON, all that the store, log, archive and bundles hold about a user."""
    print_json(asyncio.run(everything_about(user_id, settings_with(home=home))))


async def everything_about(user_id: str, settings: Settings) -> dict[str, Any]:
    from wherenext.storage.backends import open_log, open_store

    user, models = user_hash(user_id), ModelStore(settings.models)
    async with aclosing(open_store(settings)) as state, aclosing(open_log(settings)) as log:
        windows = await state.read([kind.window_key(user) for kind in EVENT_KINDS])
        logged = {
            str(topic): [item async for item in _logged(log, topic, user_id)]
            for topic in (Topic.EVENTS, Topic.SERVED, Topic.DEAD_LETTERS)
        }
    decoded = dict(zip(EVENT_KINDS, map(Window.decode, windows), strict=True))
    deletion = max(window.cutoff.deletion for window in decoded.values())
    return {
        "user_id": user_id,
        "backend": settings.backend,
        "erased_through": clock.iso(deletion) if deletion else None,
        "windows": {kind.name: _window(kind, window) for kind, window in decoded.items()},
        "log": logged,
        "archive": _archived(settings, user),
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
            unverified.unmarked(subject): clock.iso(time)
            for subject, time in window.remembered.items()
        },
    }


def _events(kind: EventKind, events: Iterable[Event]) -> list[dict[str, Any]]:
    return [MessageToDict(kind.to_item(event, "")) for event in events]


def _archived(settings: Settings, user: bytes) -> dict[str, Any]:
    from wherenext.storage.archive import Archive
    from wherenext.storage.archive_tables import as_event

    archive = Archive(settings.archive)
    events: dict[int, set[Event]] = defaultdict(set)
    for row in archive.rows(Topic.EVENTS, user):
        events[row["kind"]].add(as_event(row))
    served = {(row["time"], row["kind"]): row for row in archive.rows(Topic.SERVED, user)}
    archive.require_whole()  # or the answer would look complete
    return {
        **{kind.name: _events(kind, sorted(events[kind.code])) for kind in EVENT_KINDS},
        "served": [
            {"time": clock.iso(row["time"]), "version": row["version"], "items": row["items"]}
            for _, row in sorted(served.items())
        ],
    }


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
