"""Keeps a replica's catalogue in step with the store."""

import asyncio

from wherenext.domain import distinct_users
from wherenext.domain.keys import PHRASE_PREFIX, PLACE_PREFIX, WEATHER_PREFIX
from wherenext.domain.phrases import parse_phrase
from wherenext.domain.places import parse_place, place_id_at
from wherenext.domain.weather import parse_weather
from wherenext.errors import Damaged, Unavailable
from wherenext.ranking.catalogue import Catalogue
from wherenext.scoring.suggest import SuggestAdapter
from wherenext.scoring.window_reader import WindowReader
from wherenext.storage.store import Change, Store
from wherenext.v1.state_pb2 import StoredPhrase

_POLL_SECONDS = 0.1
_PAGE = 500


class CatalogueSync:
    def __init__(
        self, store: Store, windows: WindowReader, catalogue: Catalogue, phrases: SuggestAdapter
    ) -> None:
        self._store, self._windows = store, windows
        self._catalogue, self._phrases = catalogue, phrases
        # By key, since a value loses its text when that no longer holds.
        self._public_texts: dict[bytes, str] = {}
        self._banned_texts: dict[bytes, str] = {}
        self._position = 0
        self._lock = asyncio.Lock()  # two readers at once could apply an older value last

    async def catch_up(self) -> bool:
        """False while the store is down or being rebuilt. What is in memory is then kept."""
        async with self._lock:
            while True:
                try:
                    page = await self._store.changes(self._position, _PAGE)
                except Unavailable:
                    page = None
                # After the read, so that nothing from a store that went back in time is applied.
                if not await self._windows.check_store() or page is None:
                    return False
                if not page:
                    return True
                for change in page:
                    try:
                        self._apply(change)
                    except Damaged:
                        self._windows.note_damage(change.key)
                self._position = page[-1].position
                await asyncio.sleep(0)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if await self.catch_up():
                await self._windows.request_repairs()

    def _apply(self, change: Change) -> None:
        if change.value is None:
            self._windows.note_absence(change.key)
        if change.key.startswith(PLACE_PREFIX):
            self._catalogue.put_stored({place_id_at(change.key): parse_place(change.value)})
        elif change.key.startswith(PHRASE_PREFIX):
            self._apply_phrase(change.key, parse_phrase(change.value))
        elif change.key.startswith(WEATHER_PREFIX):
            self._catalogue.weather.put(parse_weather(change.value or b""))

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
