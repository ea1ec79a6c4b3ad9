"""Keeps a replica's catalogue in step with the store."""

import asyncio
from typing import Any

from wherenext.common import clock
from wherenext.domain import distinct_users
from wherenext.domain.keys import PHRASE_PREFIX, PLACE_PREFIX
from wherenext.domain.listings import linked_ids
from wherenext.domain.phrases import parse_phrase, phrase_key
from wherenext.domain.places import parse_place, place_id_at, place_key
from wherenext.domain.weather import parse_weather
from wherenext.errors import Unavailable
from wherenext.ranking.catalogue import Catalogue
from wherenext.scoring.suggest import SuggestAdapter
from wherenext.scoring.window_reader import WindowReader
from wherenext.storage.linked_places import read_linked
from wherenext.storage.repairs import parse_found
from wherenext.storage.store import Store
from wherenext.v1.resources_pb2 import Place
from wherenext.v1.state_pb2 import StoredPhrase, StoredPlace

_POLL_SECONDS = 0.1
_PAGE = 500


class CatalogueSync:
    def __init__(
        self, store: Store, windows: WindowReader, catalogue: Catalogue, phrases: SuggestAdapter
    ) -> None:
        self._store, self._windows = store, windows
        self._catalogue, self._phrases = catalogue, phrases
        self.is_cut_off = False  # its last attempt to read the store failed
        self.recoveries = 0  # each undoes what was put in for now
        self.current_at = clock.now()  # it has every change that the store had at this time
        # By key, since a value loses its text when that no longer holds.
        self._public_texts: dict[bytes, str] = {}
        self._banned_texts: dict[bytes, str] = {}
        self._provisional: set[bytes] = set()  # keys, until they are read from the store again
        self._position = 0
        self._lock = asyncio.Lock()  # two readers at once could apply an older value last

    async def catch_up(self) -> bool:
        """False while the store is down or being rebuilt. What is in memory is then kept."""
        async with self._lock:
            try:
                if self.is_cut_off:  # or the store would refuse reads for a second longer
                    await self._windows.check_store()
                while await self._read_page():
                    await asyncio.sleep(0)
            except Unavailable:
                self._windows.set_usable(False)
                self.is_cut_off = True
            return not self.is_cut_off

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if await self.catch_up():
                await self._windows.request_repairs()

    def put_for_now(self, row: int, place: Place) -> None:
        """Until the store can be read again."""
        catalogue = self._catalogue
        catalogue.put(place, catalogue.visitor_count[row], catalogue.verified_count[row])
        self._provisional.add(place_key(place.place_id))

    def ban_for_now(self, folded: str) -> None:
        """Until the store can be read again."""
        self._banned_texts[key := phrase_key(folded)] = folded
        self._phrases.set_banned(folded, True)
        self._provisional.add(key)

    async def _read_page(self) -> bool:
        """Returns whether there was anything to read."""
        store, started, provisional = self._store, clock.now(), list(self._provisional)
        page = await store.changes(self._position, _PAGE)
        found = {change.key: change.value for change in page}
        if provisional:
            found |= zip(provisional, await store.read(provisional), strict=True)
        values, broken = await parse_found(store, found, _parse)
        places = {place_id_at(k): v for k, v in values.items() if k.startswith(PLACE_PREFIX)}
        linked, broken_links = await read_linked(store, self._in_merges(places))
        # After the reads, so that nothing from a store that went back in time is applied.
        await self._windows.check_store()

        self._catalogue.put_stored(places | linked)
        for key, value in values.items():
            if key.startswith(PHRASE_PREFIX):
                self._apply_phrase(key, value)
            elif not key.startswith(PLACE_PREFIX):
                self._catalogue.weather.put(value)
        self._windows.note_damage(*broken, *broken_links)
        self._provisional.difference_update(provisional)
        self.recoveries += self.is_cut_off
        self.is_cut_off = False
        if page:
            self._position = page[-1].position
        else:
            self.current_at = started
        return bool(page)

    def _in_merges(self, places: dict[str, StoredPlace]) -> list[str]:
        """Those of them that are merged or were, and the survivors that they may have left."""
        catalogue, place_ids = self._catalogue, list[str]()
        for place_id, stored in places.items():
            if survivor := catalogue.survivors.get(catalogue.rows.get(place_id, 0)):
                place_ids += place_id, catalogue.places[survivor].place_id
            elif linked_ids(stored):
                place_ids.append(place_id)
        return place_ids

    def _apply_phrase(self, key: bytes, phrase: StoredPhrase) -> None:
        if phrase.banned_text:
            self._banned_texts[key] = phrase.banned_text
            self._phrases.set_banned(phrase.banned_text, True)
        elif text := self._banned_texts.pop(key, None):
            self._phrases.set_banned(text, False)
        if phrase.text:
            self._public_texts[key] = phrase.text
            self._phrases.set_searcher_count(phrase.text, distinct_users.size(phrase.crowd))
        elif text := self._public_texts.pop(key, None):
            self._phrases.set_searcher_count(text, 0)


def _parse(key: bytes, value: bytes | None) -> Any:
    if key.startswith(PLACE_PREFIX):
        return parse_place(value)
    # A day's weather is never deleted, so an absent one is damaged.
    return parse_phrase(value) if key.startswith(PHRASE_PREFIX) else parse_weather(value or b"")
