"""Embedded mode: the services' own handlers in one process, on SQLite."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from wherenext.errors import WherenextError
from wherenext.features.processor import EventProcessor
from wherenext.features.recovery import restore_embedded
from wherenext.features.repair import Repairer
from wherenext.features.weather import LiveWeather
from wherenext.gateway.events import events_handlers
from wherenext.gateway.map_page import DemoHints
from wherenext.gateway.servers import api_servers
from wherenext.local.launch import System
from wherenext.process.lifecycle import running
from wherenext.process.supervisor import Processes
from wherenext.scoring.service import MAX_ITEMS_UNDER_WAY, Scoring
from wherenext.settings import Settings
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.transport.access.admission import AdmissionControl


@asynccontextmanager
async def embedded(
    settings: Settings, _: Processes | None, is_loaded: Callable[[], bool], hints: DemoHints
) -> AsyncIterator[System]:
    if (settings.home / "kafka").exists():
        raise WherenextError(f"{settings.home} is the home of `wherenext up`: pass another --home")
    async with AsyncExitStack() as stack:
        log = SqliteLog(settings.log_file)
        stack.push_async_callback(log.aclose)
        store = SqliteStore(settings.store_file)
        stack.push_async_callback(store.aclose)
        weather = LiveWeather(settings, store, log)
        processor = EventProcessor(store, log, weather.note)
        await restore_embedded(settings, store, log, processor)
        repairer = Repairer(settings, store, log, processor)
        scoring = Scoring(settings, store, log)
        handlers = {**events_handlers(log, store), **scoring.handlers()}
        admission = AdmissionControl(settings, handlers, MAX_ITEMS_UNDER_WAY)

        async def settle() -> None:
            while await log.backlog():
                await asyncio.sleep(0.02)
            await scoring.catch_up()

        async with (
            running(log.feed(processor.process), weather.run(), repairer.run(), scoring.run()),
            api_servers(settings, admission, lambda: scoring.ready.is_set() and is_loaded(), hints),
        ):
            yield System(settings, handlers, settle, {}, {})
