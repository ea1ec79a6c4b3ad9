"""A service's own port, for Prometheus and for probes. It serves nothing about anyone."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    REGISTRY,
    CollectorRegistry,
    Metric,
    generate_latest,
)
from prometheus_client.registry import Collector

from wherenext.process.http_server import serving_http
from wherenext.settings import Settings

_STALE_SECONDS = 120


class InBackground(Collector):
    """For a collector that may hang. A scrape gets the last result, and starts on the next."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._metrics: list[Metric] = []
        self._busy, self._started = threading.Lock(), 0.0

    def collect(self) -> list[Metric]:
        """Registering calls this too, so the first scrape seldom finds nothing."""
        if self._busy.acquire(blocking=False):
            self._started = time.monotonic()
            # Not the loop's pool, which others need, and which shutdown waits for.
            threading.Thread(target=self._refresh, daemon=True).start()
        elif time.monotonic() > self._started + _STALE_SECONDS:
            return []
        return self._metrics

    def _refresh(self) -> None:
        metrics = []
        try:
            metrics = list(self._collector.collect())
        finally:
            self._metrics = metrics
            self._busy.release()


async def metrics_page(registry: CollectorRegistry = REGISTRY) -> web.Response:
    body = await asyncio.to_thread(generate_latest, registry)  # a collector may read files
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


@contextmanager
def collecting(*collectors: Collector) -> Iterator[None]:
    with ExitStack() as stack:
        for collector in collectors:
            REGISTRY.register(collector)
            stack.callback(REGISTRY.unregister, collector)
        yield


@asynccontextmanager
async def probe_server(
    settings: Settings, is_ready: Callable[[], bool], registry: CollectorRegistry = REGISTRY
) -> AsyncIterator[None]:
    """/livez is answered by the service's own event loop, so it fails when that is stuck."""
    if not settings.metrics_port:
        yield
        return

    async def probe(request: web.Request) -> web.Response:
        passes = request.path == "/livez" or is_ready()
        return web.Response(status=200 if passes else 503, text="ok" if passes else "not ready")

    async def metrics(_: web.Request) -> web.Response:
        return await metrics_page(registry)

    app = web.Application()
    app.add_routes(
        [web.get("/livez", probe), web.get("/readyz", probe), web.get("/metrics", metrics)]
    )
    host = settings.host if settings.worker is None else "127.0.0.1"  # only its supervisor asks
    port = settings.metrics_port
    async with serving_http(app, host, port, setting="WHERENEXT_METRICS_PORT", drain_seconds=1):
        yield
