"""GetUser: a user's windows, and the places in them that the user may see."""

from collections.abc import Callable
from typing import Any, TypeVar

from wherenext.domain import unverified
from wherenext.domain.kinds import CHECK_INS, EVENT_KINDS
from wherenext.domain.place_fields import shown_fields
from wherenext.domain.places import current, moved_time, parse_place, place_key
from wherenext.domain.validation import check_id
from wherenext.domain.visibility import is_visible, min_visitors, opens
from wherenext.domain.window import Window, user_hash
from wherenext.errors import Damaged, Unavailable
from wherenext.storage.repairs import lost_keys, request_repairs
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import is_consistent
from wherenext.v1.events_pb2 import GetUserRequest, GetUserResponse
from wherenext.v1.resources_pb2 import Place

T = TypeVar("T")


async def get_user(store: Store, request: GetUserRequest) -> GetUserResponse:
    check_id("user_id", user_id := request.user_id)
    if not await is_consistent(store):
        raise Unavailable("the store is being rebuilt: try again")
    keys = [kind.window_key(user_hash(user_id)) for kind in EVENT_KINDS]
    windows = dict(zip(EVENT_KINDS, await _read_whole(store, keys, Window.decode), strict=True))
    events: dict[str, Any] = {
        kind.name: [kind.to_item(event, user_id) for event in reversed(window.events)]
        for kind, window in windows.items()
    }
    return GetUserResponse(places=await _visible_places(store, windows[CHECK_INS]), **events)


async def _visible_places(store: Store, window: Window) -> list[Place]:
    verified = window.subjects()  # an unverified subject is marked, so it equals no id
    visited = dict.fromkeys(unverified.unmarked(event.subject) for event in window.events)
    places = []
    for stored in await _read_whole(store, list(map(place_key, visited)), parse_place):
        place = current(stored)
        if place.HasField("location") and is_visible(
            len(stored.crowd.hashes) // 4,
            min_visitors(place),
            is_hidden=place.hidden,
            is_own=opens(verified.get(place.place_id, 0), moved_time(stored)),
        ):
            places.append(Place(**shown_fields(place)))
    return places


async def _read_whole(
    store: Store, keys: list[bytes], parse: Callable[[bytes | None], T]
) -> list[T]:
    parsed, absent, broken = [], [], []
    for key, value in zip(keys, await store.read(keys), strict=True):
        absent += [key] if value is None else []
        try:
            parsed.append(parse(value))
        except Damaged:
            broken.append(key)
    if broken := broken + await lost_keys(store, absent):
        await request_repairs(store, broken)
        raise Unavailable("some of this user's data is being repaired: try again")
    return parsed
