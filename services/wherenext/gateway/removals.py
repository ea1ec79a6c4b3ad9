"""The calls that erase, merge or ban. Each logs a marker, and waits for the store to apply it."""

from wherenext.common import clock
from wherenext.domain.kinds import (
    BANS,
    DELETIONS,
    EVENT_KINDS,
    PLACE_DELETIONS,
    USER_MERGES,
    ItemKind,
)
from wherenext.domain.phrases import parse_phrase, phrase_key
from wherenext.domain.places import parse_place, place_key
from wherenext.domain.text import fold
from wherenext.domain.validation import check_id
from wherenext.domain.window import parse_window, user_hash
from wherenext.errors import InvalidInput, Unavailable
from wherenext.gateway.applied import not_applied, until_applied
from wherenext.gateway.lookups import read_listings, read_windows
from wherenext.storage.log import Log
from wherenext.storage.records import pack
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import require_consistent
from wherenext.v1 import events_pb2 as api
from wherenext.v1.records_pb2 import Deletion, PhraseBan, PlaceDeletion, UserMerge


class Removals:
    def __init__(self, log: Log, store: Store) -> None:
        self._log, self._store = log, store

    async def delete_user(self, request: api.DeleteUserRequest) -> api.DeleteUserResponse:
        check_id("user_id", request.user_id)
        user = user_hash(request.user_id)
        now = await self._append(DELETIONS, Deletion(user_hash=user))
        await until_applied(
            self._store,
            "the deletion",
            [kind.window_key(user) for kind in EVENT_KINDS],
            lambda _, value: parse_window(value).deletion_micros >= now,
        )
        return api.DeleteUserResponse()

    async def merge_users(self, request: api.MergeUsersRequest) -> api.MergeUsersResponse:
        check_id("user_id", request.user_id)
        check_id("from_user_id", request.from_user_id)
        if request.from_user_id == request.user_id:
            raise InvalidInput("from_user_id must be another user")
        await require_consistent(self._store)
        given, taking = [
            (await read_windows(self._store, user_id, EVENT_KINDS)).values()
            for user_id in (request.from_user_id, request.user_id)
        ]
        if any(window.cutoff.merges for window in taking):  # it would pass the older events on
            raise InvalidInput("user_id has itself been merged into another user")
        user, since = user_hash(request.from_user_id), max(each.cutoff.last_date for each in given)
        merge = UserMerge(user_hash=user, into_hash=user_hash(request.user_id), since_micros=since)
        now = await self._append(USER_MERGES, merge)
        await until_applied(
            self._store,
            "the merge",
            [kind.window_key(user) for kind in EVENT_KINDS],
            lambda _, value: any(each.micros == now for each in parse_window(value).merges),
        )
        return api.MergeUsersResponse()

    async def delete_place(self, request: api.DeletePlaceRequest) -> api.DeletePlaceResponse:
        """Its duplicates go too, since they say the same of it."""
        check_id("place_id", request.place_id)
        try:
            await require_consistent(self._store)
            linked = await read_listings(self._store, [request.place_id])
        except Unavailable as error:
            await self._append(PLACE_DELETIONS, PlaceDeletion(place_id=request.place_id))
            raise not_applied("the deletion", str(error)) from None
        place_ids = [i for i, each in linked.items() if request.place_id in (i, each.survivor)]
        markers = (PlaceDeletion(place_id=place_id) for place_id in place_ids)
        now = await self._append(PLACE_DELETIONS, *markers)
        await until_applied(
            self._store,
            "the deletion",
            list(map(place_key, place_ids)),
            lambda _, value: parse_place(value).deletion_micros >= now,
        )
        return api.DeletePlaceResponse()

    async def ban_phrase(self, request: api.BanPhraseRequest) -> api.BanPhraseResponse:
        await self._set_ban(PhraseBan(text=request.text))
        return api.BanPhraseResponse()

    async def unban_phrase(self, request: api.UnbanPhraseRequest) -> api.UnbanPhraseResponse:
        await self._set_ban(PhraseBan(text=request.text, lifted=True))
        return api.UnbanPhraseResponse()

    async def _set_ban(self, ban: PhraseBan) -> None:
        now = await self._append(BANS, ban)
        await until_applied(
            self._store,
            "the change",
            [phrase_key(fold(ban.text))],
            lambda _, value: parse_phrase(value).ban_micros >= now,
        )

    async def _append(self, kind: ItemKind, *markers: object) -> int:
        """Returns the markers' time."""
        now = clock.now()
        for marker in markers:
            kind.check(marker, now)
        await self._log.append(pack(kind, None, list(markers), now))
        return now
