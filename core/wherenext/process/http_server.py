"""Runs an aiohttp application for the length of a block."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from wherenext.errors import WherenextError


@asynccontextmanager
async def serving_http(
    app: web.Application,
    host: str,
    port: int,
    *,
    setting: str,
    drain_seconds: float,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[None]:
    """`setting` is what the user should change if the port is taken."""
    # No access log, since paths hold user ids. Work for a caller who has hung up is cancelled.
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=drain_seconds, handler_cancellation=True
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError:
            raise WherenextError(
                f"cannot listen on port {port} of {host}: set another {setting}"
            ) from None
        yield
    finally:
        await runner.cleanup()
