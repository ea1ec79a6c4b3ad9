"""Keeps a replica's catalogue in step with the store."""

import asyncio
from collections.abc import Callable

from wherenext.domain import distinct_users
from wherenext.domain.keys import PHRASE_PREFIX, PLACE_PREFIX, WEATHER_PREFIX
from wherenext.domain.phrases import parse_phrase
from wherenext.domain.places import parse_place
from wherenext.domain.weather import parse_weather
from wherenext.errors import Unavailable
from wherenext.ranking.catalogue import Catalogue
from wherenext.scoring.window_reader import WindowReader
from wherenext.storage.store import Change, Store

_POLL_SECONDS = 0.1
_PAGE = 500


class CatalogueSync:
    def __init__(
        self,
        state: Store,
        windows: WindowReader,
        catalogue: Catalogue,
        set_searcher_count: Callable[[str, int], None],
    ) -> None:
        self._store, self._catalogue, self._set_searcher_count = (
            state,
            catalogue,
            set_searcher_count,
        )
        self._windows = windows
        self._public_texts: dict[bytes, str] = {}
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
                    self._apply(change)
                self._position = page[-1].position
                await asyncio.sleep(0)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self.catch_up()

    def _apply(self, change: Change) -> None:
        if change.key.startswith(PLACE_PREFIX):
            stored = parse_place(change.value)
            self._catalogue.put(stored.place, distinct_users.size(stored.crowd))
        elif change.key.startswith(PHRASE_PREFIX):
            phrase = parse_phrase(change.value)
            if phrase.text:
                self._public_texts[change.key] = phrase.text
                self._set_searcher_count(phrase.text, distinct_users.size(phrase.crowd))
            elif text := self._public_texts.pop(change.key, None):
                self._set_searcher_count(text, 0)
        elif change.key.startswith(WEATHER_PREFIX):
            self._catalogue.weather.put(parse_weather(change.value))
