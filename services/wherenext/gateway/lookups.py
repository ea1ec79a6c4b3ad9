"""GetUser and GetPlace: what the store holds, as far as the user may see it."""

from collections.abc import Iterable, Sequence
from typing import Any

from wherenext.common import clock
from wherenext.domain.interactions import DISMISS, SAVE, places_of_kind
from wherenext.domain.kinds import CHECK_INS, EVENT_KINDS, INTERACTIONS, EventKind
from wherenext.domain.listings import Listing, listings
from wherenext.domain.opening_hours import is_open
from wherenext.domain.place_fields import shown_fields
from wherenext.domain.validation import check_id
from wherenext.domain.visibility import is_visible, min_visitors, opens
from wherenext.domain.window import WINDOW_SIZE, Window, user_hash
from wherenext.errors import NotFound, Unavailable
from wherenext.storage.linked_places import read_linked
from wherenext.storage.repairs import parse_found, request_repairs
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import require_consistent
from wherenext.v1 import events_pb2 as api
from wherenext.v1.resources_pb2 import Place


async def get_user(store: Store, request: api.GetUserRequest) -> api.GetUserResponse:
    check_id("user_id", user_id := request.user_id)
    await require_consistent(store)
    windows = await read_windows(store, user_id, EVENT_KINDS)
    events: dict[str, Any] = {
        kind.name: [kind.to_item(event, user_id) for event in reversed(window.events)]
        for kind, window in windows.items()
    }
    acted = events[CHECK_INS.name] + events[INTERACTIONS.name]
    subjects = windows[INTERACTIONS].subjects() | windows[INTERACTIONS].older
    marked = {kind: places_of_kind(subjects, kind) for kind in (SAVE, DISMISS)}
    latest_marked = [*marked[SAVE][:WINDOW_SIZE], *marked[DISMISS][:WINDOW_SIZE]]
    place_ids = [event.place_id for event in acted] + latest_marked
    visible = await _visible_places(store, place_ids, windows[CHECK_INS])

    def shown_id(place_id: str) -> str:
        return visible[place_id].place_id if place_id in visible else place_id

    for event in acted:
        event.place_id = shown_id(event.place_id)
    places = {place.place_id: place for place in visible.values()}
    return api.GetUserResponse(
        places=places.values(),
        saved_place_ids=dict.fromkeys(map(shown_id, marked[SAVE])),
        dismissed_place_ids=dict.fromkeys(map(shown_id, marked[DISMISS])),
        **events,
    )


async def get_place(store: Store, request: api.GetPlaceRequest) -> api.GetPlaceResponse:
    check_id("place_id", place_id := request.place_id)
    await require_consistent(store)
    if request.HasField("user_id"):
        check_id("user_id", request.user_id)
        windows = await read_windows(store, request.user_id, [CHECK_INS])
        visible = await _visible_places(store, [place_id], windows[CHECK_INS])
        response = api.GetPlaceResponse(place=visible.get(place_id))
    else:
        listing = (await read_listings(store, [place_id]))[place_id]
        response = api.GetPlaceResponse(
            place=listing.place, withheld=listing.withheld, verified_visitors=listing.verified
        )
    if not response.place.place_id:
        raise NotFound("there is no such place")
    if (state := is_open(response.place, clock.now())) is not None:
        response.is_open = state
    return response


async def read_listings(store: Store, place_ids: Iterable[str]) -> dict[str, Listing]:
    """By id: theirs, and those of the places that they are merged with."""
    places, broken = await read_linked(store, place_ids)
    await _require_none(store, broken)
    return {listing.place_id: listing for listing in listings(places)}


async def _visible_places(store: Store, place_ids: list[str], visits: Window) -> dict[str, Place]:
    """By the id that was asked for: the place itself, or its survivor."""
    by_id = await read_listings(store, place_ids)
    verified = visits.subjects()  # an unverified subject is marked, so it equals no id
    opened = {
        each.survivor
        for each in by_id.values()
        if opens(verified.get(each.place_id, 0), each.moved)
    }
    visible = {}
    for place_id in dict.fromkeys(place_ids):
        listing = by_id[by_id[place_id].survivor]
        if (place := listing.place).HasField("location") and is_visible(
            listing.verified,
            min_visitors(place),
            is_hidden=place.hidden,
            is_own=listing.place_id in opened,
        ):
            visible[place_id] = Place(**shown_fields(place))
    return visible


async def read_windows(
    store: Store, user_id: str, kinds: Sequence[EventKind]
) -> dict[EventKind, Window]:
    keys = [kind.window_key(user_hash(user_id)) for kind in kinds]
    found = dict(zip(keys, await store.read(keys), strict=True))
    windows, broken = await parse_found(store, found, lambda _, value: Window.decode(value))
    await _require_none(store, broken)
    return {kind: windows[key] for kind, key in zip(kinds, keys, strict=True)}


async def _require_none(store: Store, broken: list[bytes]) -> None:
    if broken:
        await request_repairs(store, broken)
        raise Unavailable("some of this data is being repaired: try again")
