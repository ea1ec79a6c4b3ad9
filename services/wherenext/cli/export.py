"""The export command: all that is held about one person."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

import typer
from google.protobuf.json_format import MessageToDict, SerializeToJsonError
from google.protobuf.message import DecodeError

from wherenext.cli.options import Home, print_json, settings_with
from wherenext.common import clock
from wherenext.domain import unverified
from wherenext.domain.keys import CHECK_INS_PREFIX, QUERIES_PREFIX
from wherenext.domain.window import Event, Window, user_hash
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.storage.archive import EVENT_COLUMNS
from wherenext.storage.log import ConsumedRecord, Log, Topic, read_all
from wherenext.v1.records_pb2 import DeadLetter, Record

app = typer.Typer()


@app.command()
def export(user_id: str, home: Home = None) -> None:
    """Print, as JSON, all that the store, log, archive and bundles hold about a user."""
    print_json(asyncio.run(everything_about(user_id, settings_with(home=home))))


async def everything_about(user_id: str, settings: Settings) -> dict[str, Any]:
    from wherenext.storage.backends import open_log, open_store

    user, models = user_hash(user_id), ModelStore(settings.models)
    async with aclosing(open_store(settings)) as state, aclosing(open_log(settings)) as log:
        windows = map(
            Window.decode, await state.read([CHECK_INS_PREFIX + user, QUERIES_PREFIX + user])
        )
        check_ins, queries = windows
        consumed = {
            str(topic): [item async for item in _logged(log, topic, user_id)]
            for topic in (Topic.EVENTS, Topic.SERVED, Topic.DEAD_LETTERS)
        }
    return {
        "user_id": user_id,
        "erased_through": clock.iso(check_ins.deletion) if check_ins.deletion else None,
        "windows": {"check_ins": _window(check_ins, False), "queries": _window(queries, True)},
        "log": consumed,
        "archive": _archived(settings, user),
        "bundles_with_a_vector": [
            version
            for task in DEFAULT_MODELS
            for version in models.versions(task)
            if models.open(task, version).vocabulary.user(user)
        ],
    }


def _window(window: Window, is_query: bool) -> dict[str, Any]:
    return {
        "events": [_event(event, is_query) for event in reversed(window.events)],
        "remembered": {
            unverified.place_id_of(subject): clock.iso(time)
            for subject, time in window.remembered.items()
        },
    }


def _event(event: Event, is_query: bool) -> dict[str, Any]:
    return MessageToDict(event.as_query("") if is_query else event.as_check_in(""))


def _archived(settings: Settings, user: bytes) -> dict[str, Any]:
    from wherenext.storage.archive import Archive

    archive = Archive(settings.archive)
    events = {
        (row["is_query"], Event(*(row[name] for name in EVENT_COLUMNS)))
        for row in archive.rows(Topic.EVENTS, user)
    }
    return {
        "check_ins": [_event(event, False) for is_query, event in sorted(events) if not is_query],
        "queries": [_event(event, True) for is_query, event in sorted(events) if is_query],
        "served": [
            {"time": clock.iso(row["time"]), "version": row["version"], "items": row["items"]}
            for row in archive.rows(Topic.SERVED, user)
        ],
    }


async def _logged(log: Log, topic: Topic, user_id: str) -> AsyncIterator[dict[str, Any]]:
    marks = user_id.encode(), user_hash(user_id)
    async for consumed in read_all(log, topic):
        if any(mark in consumed.value for mark in marks):
            record: Any = _record(consumed)
            own = [e for e in (*record.check_ins, *record.queries) if e.user_id == user_id]
            own += (e for e in (*record.served, *record.erasures) if e.user_hash == marks[1])
            for item in own:
                yield _as_json(item)


def _record(consumed: ConsumedRecord) -> Record:
    """Bytes that cannot be decoded cannot be told to be anyone's."""
    with suppress(DecodeError):
        is_letter = consumed.topic == Topic.DEAD_LETTERS
        return Record.FromString(
            DeadLetter.FromString(consumed.value).value if is_letter else consumed.value
        )
    return Record()


def _as_json(item: Any) -> dict[str, Any]:
    try:
        return MessageToDict(item)
    except (ValueError, SerializeToJsonError):  # a dead letter's time may be out of JSON's range
        return {"text": str(item)}
