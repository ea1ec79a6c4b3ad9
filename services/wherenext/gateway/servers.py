"""The API on both of its ports."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from wherenext.gateway.http import http_server
from wherenext.gateway.map_page import DemoHints
from wherenext.process.probes import probe_server
from wherenext.settings import Settings
from wherenext.transport.access.admission import AdmissionControl
from wherenext.transport.grpc_server import grpc_server


@asynccontextmanager
async def api_servers(
    settings: Settings, admission: AdmissionControl, is_ready: Callable[[], bool], hints: DemoHints
) -> AsyncIterator[None]:
    has_been_ready = False

    def takes_traffic() -> bool:
        """Publish needs no scoring, so losing it must not take every gateway out of service."""
        nonlocal has_been_ready
        has_been_ready = has_been_ready or is_ready()
        return has_been_ready

    async with (
        probe_server(settings, takes_traffic),
        grpc_server(settings, settings.grpc_port, admission, is_ready),
        http_server(settings, admission, is_ready, hints),
    ):
        yield
