"""The Events service."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Any

from wherenext.common import clock
from wherenext.domain import distinct_users, unverified
from wherenext.domain.kinds import (
    CHECK_INS,
    DELETIONS,
    EVENT_KINDS,
    KINDS,
    PLACE,
    EventKind,
    ItemKind,
)
from wherenext.domain.place_fields import shown_fields
from wherenext.domain.places import parse_place, place_key
from wherenext.domain.validation import check_id
from wherenext.domain.visibility import is_visible, min_visitors
from wherenext.domain.window import Window, parse_window, user_hash
from wherenext.errors import InvalidInput, Unavailable
from wherenext.storage.log import Log, ProducedRecord
from wherenext.storage.records import pack
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import is_consistent
from wherenext.transport.api import MAX_ITEMS, Handlers, count_items
from wherenext.v1 import events_pb2 as api
from wherenext.v1.records_pb2 import Deletion
from wherenext.v1.resources_pb2 import Place

_DELETION_POLLS = 500
_LOOKUP_SECONDS = 0.5


class Events:
    def __init__(self, log: Log, state: Store) -> None:
        self._log, self._store = log, state

    def handlers(self) -> Handlers:
        return {"Publish": self.publish, "GetUser": self.get_user, "DeleteUser": self.delete_user}

    async def publish(
        self, request: api.PublishRequest, user: str | None = None
    ) -> api.PublishResponse:
        """`user` is the subject of the caller's token, or None for a backend."""
        request.DiscardUnknownFields()  # no check would limit their size
        if (count := count_items(request)) > MAX_ITEMS:
            raise InvalidInput(
                f"check_ins, queries, places and weather hold {count} items, "
                f"and the limit is {MAX_ITEMS} a call"
            )
        received, response, records = clock.now(), api.PublishResponse(), []
        for field, items in request.ListFields():
            kind, accepted = KINDS[field.name], []
            for index, item in enumerate(items):
                try:
                    kind.check(item, received)
                    if user is not None:
                        _require_author(kind, item, user)
                    accepted.append(item)
                except InvalidInput as error:
                    response.rejected.add(list=kind.name, index=index, reason=str(error))
            records += await self._packed(kind, accepted, received, user)
        await self._log.append(records)
        return response

    async def get_user(self, request: api.GetUserRequest) -> api.GetUserResponse:
        check_id("user_id", user_id := request.user_id)
        if not await is_consistent(self._store):
            raise Unavailable("the store is being rebuilt: try again")
        values = await self._store.read(_window_keys(user_hash(user_id)))
        windows = dict(zip(EVENT_KINDS, map(Window.decode, values), strict=True))
        events: dict[str, Any] = {
            kind.name: [kind.to_item(event, user_id) for event in reversed(window.events)]
            for kind, window in windows.items()
        }
        return api.GetUserResponse(places=await self._visible_places(windows[CHECK_INS]), **events)

    async def delete_user(self, request: api.DeleteUserRequest) -> api.DeleteUserResponse:
        check_id("user_id", request.user_id)
        user = user_hash(request.user_id)
        now = clock.now()
        await self._log.append(pack(DELETIONS, user, [Deletion(user_hash=user)], now))
        for _ in range(_DELETION_POLLS):
            values = await self._store.read(_window_keys(user))
            if all(parse_window(value).deletion_micros >= now for value in values):
                return api.DeleteUserResponse()
            await asyncio.sleep(0.02)
        raise Unavailable("the deletion is logged, and the feature service has yet to apply it")

    async def _packed(
        self, kind: ItemKind, items: list[Any], received: int, user: str | None
    ) -> list[ProducedRecord]:
        """Events are keyed by their user, so that one feature worker usually gets all of them."""
        if not isinstance(kind, EventKind):
            return pack(kind, None, items, received)
        needs_verifying = user is not None and kind.subject is PLACE
        verified = await self._verified_places(user) if user and needs_verifying else set()
        groups: dict[tuple[str, bool], list[Any]] = defaultdict(list)
        for item in items:
            groups[item.user_id, needs_verifying and item.place_id not in verified].append(item)
        return [
            record
            for (user_id, is_unverified), group in groups.items()
            for record in pack(kind, user_id.encode(), group, received, is_unverified)
        ]

    async def _verified_places(self, user_id: str) -> set[str]:
        """Where the user has a verified check-in. Their own check-ins there count as verified too.

        Otherwise those would push the verified one out of the window, and close the place to them.
        """
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_LOOKUP_SECONDS):
                [value] = await self._store.read([CHECK_INS.window_key(user_hash(user_id))])
                return set(parse_window(value).subjects)
        return set()

    async def _visible_places(self, window: Window) -> list[Place]:
        verified = window.subjects()  # an unverified subject is marked, so it equals no id
        visited = dict.fromkeys(unverified.place_id_of(event.subject) for event in window.events)
        places = []
        for stored in map(parse_place, await self._store.read(list(map(place_key, visited)))):
            place = stored.place
            if place.HasField("location") and is_visible(
                distinct_users.size(stored.crowd),
                min_visitors(place),
                is_hidden=place.hidden,
                is_own=place.place_id in verified,
            ):
                places.append(Place(**shown_fields(place)))
        return places


def _require_author(kind: ItemKind, item: Any, user: str) -> None:
    if not isinstance(kind, EventKind):
        raise InvalidInput(f"only a service key may publish {kind.name}")
    if item.user_id != user:
        raise InvalidInput("user_id must be the token's subject")


def _window_keys(user: bytes) -> list[bytes]:
    return [kind.window_key(user) for kind in EVENT_KINDS]
