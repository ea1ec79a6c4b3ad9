"""Fetches the weather where people are active, and appends it to the log.

It runs beside the event path, never on it: whatever fails here, the weather is merely unknown.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import aiohttp
from prometheus_client import Counter

from wherenext.common import clock
from wherenext.datasets.folder import read_items
from wherenext.domain.codec import parse_or_reset
from wherenext.domain.kinds import WEATHER
from wherenext.domain.places import current, parse_place, place_key
from wherenext.domain.weather import cell_at, cell_centre
from wherenext.errors import Damaged, InvalidInput, Unavailable
from wherenext.features.weather_providers import PROVIDERS
from wherenext.settings import Settings
from wherenext.storage.log import Log
from wherenext.storage.records import pack
from wherenext.storage.store import Store, Write
from wherenext.v1.resources_pb2 import Location, WeatherObservation
from wherenext.v1.state_pb2 import StoredWeatherCalls

logger = logging.getLogger(__name__)
FETCHES = Counter(
    "wherenext_weather_fetches", "Attempts to get the weather.", ["provider", "outcome"]
)

_CALLS_KEY = b"weather-calls"
_ACTIVE_FOR = clock.DAY
_MAX_NOTED = 10_000
_REFUSALS = {401: "unauthorized", 429: "rate_limited"}
_PAUSE_AFTER_REFUSAL = 10 * clock.MINUTE


class LiveWeather:
    def __init__(
        self, settings: Settings, state: Store, log: Log, now: Callable[[], int] = clock.now
    ) -> None:
        self._settings, self._store, self._log, self._now = settings, state, log, now
        self._name = settings.weather_provider
        self._provider = PROVIDERS.get(self._name)
        self._noted: set[str] = set()
        self._active: dict[int, int] = {}  # by cell, when something last happened there
        self._file_saved: int | None = None

    def note(self, place_ids: Iterable[str]) -> None:
        if self._provider and len(self._noted) < _MAX_NOTED:
            self._noted.update(place_ids)

    async def run(self) -> None:
        while self._name != "none":
            await self.poll()
            await asyncio.sleep(0.2 if self._provider else 5)

    async def poll(self) -> None:
        """Makes one call at most."""
        try:
            if self._name == "file" and self._settings.weather_file:
                await self._publish_file(self._settings.weather_file)
            elif self._provider:
                await self._find_active_cells()
                if self._active and (cell := await self._claim_cell()) is not None:
                    await self._fetch(cell)
        except Unavailable:
            FETCHES.labels(self._name, "not_stored").inc()

    async def _find_active_cells(self) -> None:
        noted, self._noted = self._noted, set()
        now = self._now()
        for value in await self._store.read([place_key(place) for place in noted]):
            with suppress(Damaged):
                if (place := current(parse_place(value))).HasField("location"):
                    self._active[cell_at(place.location.latitude, place.location.longitude)] = now
        self._active = {cell: at for cell, at in self._active.items() if at > now - _ACTIVE_FOR}

    async def _claim_cell(self) -> int | None:
        """Through the store, so that the limits hold across workers and restarts."""
        assert self._provider
        now = self._now()
        value, calls = await self._read_calls()
        if calls.hour != now // clock.HOUR:
            calls.hour = now // clock.HOUR
            del calls.cells[:]
        due = self._active.keys() - set(calls.cells)
        # The day's calls are spread over its hours, so that evenings have weather too.
        is_spent = len(calls.cells) >= self._provider.calls_per_day // 24
        if not due or is_spent or now < calls.next_call_micros:
            return None
        cell = max(due, key=self._active.__getitem__)
        calls.cells.append(cell)
        calls.next_call_micros = now + int(1.1 * clock.MINUTE / self._provider.calls_per_minute)
        return cell if await self._write_calls(value, calls) else None

    async def _fetch(self, cell: int) -> None:
        assert self._provider
        settings, now = self._settings, self._now()
        latitude, longitude = cell_centre(cell)  # never anyone's own position
        asked = self._provider.parameters(
            latitude, longitude, settings.weather_key.get_secret_value()
        )
        try:
            async with aiohttp.request(
                "GET",
                settings.weather_url or self._provider.url,
                params=asked,
                timeout=aiohttp.ClientTimeout(total=10),
                allow_redirects=False,
                raise_for_status=True,
            ) as reply:
                condition = self._provider.condition(await reply.json(content_type=None), now)
        # An error's own text holds the URL, and with it the key, so only its kind is logged.
        except aiohttp.ClientResponseError as error:
            self._fail(_REFUSALS.get(error.status, "unavailable"), f"status {error.status}")
            if error.status in _REFUSALS:
                await self._pause()
        except (aiohttp.ClientError, TimeoutError) as error:
            self._fail("unavailable", type(error).__name__)
        except (ValueError, LookupError, TypeError, AttributeError):
            self._fail("unreadable", "the reply has no condition for this hour")
        else:
            observation = WeatherObservation(
                event_time=clock.timestamp(now),
                location=Location(latitude=latitude, longitude=longitude),
                condition=condition,
            )
            await self._publish([observation])

    async def _publish_file(self, path: Path) -> None:
        saved = path.stat().st_mtime_ns if path.exists() else 0
        if saved != self._file_saved:
            try:
                await self._publish(
                    await asyncio.to_thread(list, read_items(path, "weather", None))
                )
            except (InvalidInput, OSError) as error:
                self._fail("unreadable", str(error))
            self._file_saved = saved

    async def _publish(self, observations: list[WeatherObservation]) -> None:
        await self._log.append(pack(WEATHER, None, observations, self._now()))
        FETCHES.labels(self._name, "ok").inc()

    async def _pause(self) -> None:
        while True:
            value, calls = await self._read_calls()
            calls.next_call_micros = self._now() + _PAUSE_AFTER_REFUSAL
            if await self._write_calls(value, calls):
                return

    async def _read_calls(self) -> tuple[bytes | None, StoredWeatherCalls]:
        [value] = await self._store.read([_CALLS_KEY])
        return value, parse_or_reset(StoredWeatherCalls, value)

    async def _write_calls(self, expected: bytes | None, calls: StoredWeatherCalls) -> bool:
        write = Write(_CALLS_KEY, expected, calls.SerializeToString())
        return (await self._store.compare_and_set([write]))[0]

    def _fail(self, outcome: str, detail: str) -> None:
        FETCHES.labels(self._name, outcome).inc()
        logger.warning("no weather from %s: %s (%s)", self._name, outcome, detail)
