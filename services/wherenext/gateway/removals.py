"""The calls that erase or ban. Each logs a marker, and returns once the store has applied it."""

from wherenext.common import clock
from wherenext.domain.kinds import BANS, DELETIONS, EVENT_KINDS, PLACE_DELETIONS, ItemKind
from wherenext.domain.phrases import parse_phrase, phrase_key
from wherenext.domain.places import parse_place, place_key
from wherenext.domain.text import fold
from wherenext.domain.validation import check_id
from wherenext.domain.window import parse_window, user_hash
from wherenext.errors import Unavailable
from wherenext.gateway.applied import not_applied, until_applied
from wherenext.gateway.lookups import read_listings
from wherenext.storage.log import Log
from wherenext.storage.records import pack
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import require_consistent
from wherenext.v1 import events_pb2 as api
from wherenext.v1.records_pb2 import Deletion, PhraseBan, PlaceDeletion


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
