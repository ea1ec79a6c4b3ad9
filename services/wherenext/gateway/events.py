"""The Events service."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Any

from wherenext.common import clock
from wherenext.domain import distinct_users, unverified
from wherenext.domain.keys import CHECK_INS_PREFIX, QUERIES_PREFIX
from wherenext.domain.places import min_visitors, parse_place, place_key
from wherenext.domain.validation import CHECKS, check_id
from wherenext.domain.window import Window, parse_window, user_hash
from wherenext.errors import InvalidInput, Unavailable
from wherenext.storage.log import Log
from wherenext.storage.records import pack
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import is_consistent
from wherenext.transport.api import MAX_ITEMS, Handlers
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
        request.DiscardUnknownFields()  # they would escape every limit
        lists = request.ListFields()
        if (count := sum(len(items) for _, items in lists)) > MAX_ITEMS:
            raise InvalidInput(
                f"check_ins, queries, places and weather hold {count} items, "
                f"and the limit is {MAX_ITEMS} a call"
            )
        received, response, messages = clock.now(), api.PublishResponse(), []
        vouched = await self._vouched(user) if user is not None and request.check_ins else set()
        for field, items in lists:
            check, by_user = CHECKS[field.name], field.name in ("check_ins", "queries")
            accepted: dict[tuple[str, bool], list[Any]] = defaultdict(list)
            for index, item in enumerate(items):
                try:
                    check(item, received)
                    author = item.user_id if by_user else ""
                    if user is not None and author != user:
                        raise InvalidInput(
                            "user_id must be the token's subject"
                            if by_user
                            else f"only a service key may publish {field.name}"
                        )
                    is_own_word = user is not None and field.name == "check_ins"
                    accepted[author, is_own_word and item.place_id not in vouched].append(item)
                except InvalidInput as error:
                    response.rejected.add(list=field.name, index=index, reason=str(error))
            for (author, claimed), group in accepted.items():
                messages += pack(field.name, author.encode() or None, group, received, claimed)
        await self._log.append(messages)
        return response

    async def get_user(self, request: api.GetUserRequest) -> api.GetUserResponse:
        check_id("user_id", user_id := request.user_id)
        if not await is_consistent(self._store):
            raise Unavailable("the store is being rebuilt: try again")
        keys = [kind + user_hash(user_id) for kind in (CHECK_INS_PREFIX, QUERIES_PREFIX)]
        check_ins, queries = map(Window.decode, await self._store.read(keys))
        return api.GetUserResponse(
            check_ins=[event.as_check_in(user_id) for event in reversed(check_ins.events)],
            queries=[event.as_query(user_id) for event in reversed(queries.events)],
            places=await self._visible_places(check_ins),
        )

    async def delete_user(self, request: api.DeleteUserRequest) -> api.DeleteUserResponse:
        check_id("user_id", request.user_id)
        user = user_hash(request.user_id)
        now = clock.now()
        await self._log.append(pack("deletions", user, [Deletion(user_hash=user)], now))
        for _ in range(_DELETION_POLLS):
            values = await self._store.read([CHECK_INS_PREFIX + user, QUERIES_PREFIX + user])
            if all(parse_window(value).deletion_micros >= now for value in values):
                return api.DeleteUserResponse()
            await asyncio.sleep(0.02)
        raise Unavailable("the deletion is logged, and the feature service has yet to apply it")

    async def _vouched(self, user_id: str) -> set[str]:
        """Where a backend has said that the user goes. Their own word then keeps it open."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_LOOKUP_SECONDS):
                [value] = await self._store.read([CHECK_INS_PREFIX + user_hash(user_id)])
                return set(parse_window(value).subjects)
        return set()

    async def _visible_places(self, window: Window) -> list[Place]:
        subjects = window.subjects()
        visited = dict.fromkeys(unverified.place_id_of(event.subject) for event in window.events)
        places = []
        for stored in map(parse_place, await self._store.read(list(map(place_key, visited)))):
            place = stored.place
            is_public = distinct_users.size(stored.crowd) >= min_visitors(place)
            is_own = place.place_id in subjects and not place.hidden
            if place.HasField("location") and (is_public or is_own):
                place.ClearField("private")
                place.ClearField("hidden")
                places.append(place)
        return places
