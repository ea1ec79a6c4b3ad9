"""DeleteEvents: turns what is to be erased into selectors, logs them, and waits for the store."""

from collections.abc import Iterable, Iterator

from wherenext.common import clock
from wherenext.domain import event_deletions
from wherenext.domain.event_deletions import by_id, by_subject, is_deleted
from wherenext.domain.interactions import INTERACTION_KINDS, subject_of
from wherenext.domain.kinds import CHECK_INS, EVENT_DELETIONS, INTERACTIONS, QUERIES, EventKind
from wherenext.domain.validation import (
    MAX_ID_LENGTH,
    check_id,
    check_phrase,
    check_text,
    check_time,
)
from wherenext.domain.window import Window, parse_window, user_hash
from wherenext.errors import InvalidInput, Unavailable
from wherenext.gateway.applied import not_applied, until_applied
from wherenext.gateway.lookups import read_listings, read_windows
from wherenext.storage.log import Log
from wherenext.storage.records import pack
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import require_consistent
from wherenext.v1.events_pb2 import DeleteEventsRequest, DeleteEventsResponse
from wherenext.v1.records_pb2 import EventDeletion

MAX_ENTRIES = 100
_KINDS = {"check_in": CHECK_INS, "query": QUERIES, **dict.fromkeys(INTERACTION_KINDS, INTERACTIONS)}

_Selectors = dict[EventKind, set[bytes]]


async def delete_events(
    log: Log, store: Store, request: DeleteEventsRequest
) -> DeleteEventsResponse:
    _check(request)
    user, now = user_hash(request.user_id), clock.now()

    async def append(selectors: _Selectors) -> None:
        markers = [
            EventDeletion(user_hash=user, kind=kind.code, selectors=sorted(some))
            for kind, some in selectors.items()
        ]
        await log.append(pack(EVENT_DELETIONS, request.user_id.encode(), markers, now))

    selectors = _selectors(request, request.place_ids)
    try:
        await require_consistent(store)
        selectors = _selectors(request, await _with_duplicates(store, request.place_ids))
        windows = await read_windows(store, request.user_id, list(selectors))
    except Unavailable as error:
        await append(selectors)
        raise not_applied("the deletion", str(error)) from None
    for kind, window in windows.items():
        selectors[kind].update(_dated_ahead(kind, window, dict.fromkeys(selectors[kind], now), now))
    await append(selectors)
    by_key = {kind.window_key(user): some for kind, some in selectors.items()}

    def is_applied(key: bytes, value: bytes | None) -> bool:
        held = event_deletions.decode((stored := parse_window(value)).event_deletions)
        return stored.deletion_micros >= now or all(held.get(s, 0) >= now for s in by_key[key])

    await until_applied(store, "the deletion", list(by_key), is_applied)
    return DeleteEventsResponse()


def _check(request: DeleteEventsRequest) -> None:
    check_id("user_id", request.user_id)
    if (
        not 0
        < len(request.event_ids) + len(request.place_ids) + len(request.query_texts)
        <= MAX_ENTRIES
    ):
        raise InvalidInput(
            f"event_ids, place_ids and query_texts must have 1 to {MAX_ENTRIES} entries in all"
        )
    for event_id in request.event_ids:
        check_text("an entry of event_ids", event_id, MAX_ID_LENGTH)
        if not event_id:
            raise InvalidInput("an entry of event_ids is empty")
    for place_id in request.place_ids:
        check_id("an entry of place_ids", place_id)
    for text in request.query_texts:
        check_phrase(text, "an entry of query_texts")
    if not _KINDS.keys() >= set(map(str.lower, request.kinds)):
        raise InvalidInput(f"kinds may be {', '.join(_KINDS)}")
    if request.HasField("event_time"):
        check_time("event_time", request.event_time)
    if not _selectors(request, request.place_ids):
        raise InvalidInput(
            "kinds leaves nothing to match: a query has a text, and the rest a place"
        )


def _selectors(request: DeleteEventsRequest, place_ids: Iterable[str]) -> _Selectors:
    time = clock.micros(request.event_time) if request.HasField("event_time") else None
    selectors: _Selectors = {}
    for name in set(map(str.lower, request.kinds)) or _KINDS:
        kind = _KINDS[name]
        subjects = request.query_texts if kind is QUERIES else place_ids
        if kind is INTERACTIONS:
            subjects = [subject_of(name, place_id) for place_id in place_ids]
        some = {
            *map(by_id, request.event_ids),
            *(by_subject(kind.subject, s, time) for s in subjects),
        }
        if some:
            selectors.setdefault(kind, set()).update(some)
    return selectors


async def _with_duplicates(store: Store, place_ids: Iterable[str]) -> list[str]:
    """Events stay under the id that they came with, while users are shown the survivor's."""
    listings = await read_listings(store, place_ids)
    survivors = {listings[place_id].survivor for place_id in place_ids}
    return [place_id for place_id, each in listings.items() if each.survivor in survivors]


def _dated_ahead(
    kind: EventKind, window: Window, deletions: dict[bytes, int], now: int
) -> Iterator[bytes]:
    """A phone with a fast clock may send one of these again, and the copy would seem new."""
    for event in window.events:
        if event.time > now and is_deleted(deletions, kind.subject, event):
            yield by_subject(kind.subject, event.subject, event.time)
