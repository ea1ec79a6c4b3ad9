"""The gateway as a process."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from wherenext.gateway.events import events_handlers
from wherenext.gateway.map_page import DemoHints
from wherenext.gateway.proxy import ScoringProxy
from wherenext.gateway.servers import api_servers
from wherenext.process.lifecycle import forever, running, when_available
from wherenext.settings import Settings
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.transport.access.admission import AdmissionControl
from wherenext.transport.api import Handlers


@asynccontextmanager
async def gateway(
    settings: Settings, is_loaded: Callable[[], bool], hints: DemoHints
) -> AsyncIterator[Handlers]:
    async with AsyncExitStack() as stack:
        log, store = KafkaLog(settings), ValkeyStore(settings)
        scoring = ScoringProxy(settings)
        for client in (log, store, scoring):
            stack.push_async_callback(client.aclose)
        handlers = {**events_handlers(log, store), **scoring.handlers()}
        admission = AdmissionControl(settings, handlers)
        async with (
            running(scoring.watch_health(), when_available(log.connect)),
            api_servers(settings, admission, lambda: scoring.ready and is_loaded(), hints),
        ):
            yield handlers


async def serve(settings: Settings) -> None:
    async with gateway(settings, lambda: True, DemoHints()):
        await forever()
