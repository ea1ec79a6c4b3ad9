"""Starting and stopping a service."""

import asyncio
import gc
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import uvloop

from wherenext.errors import Unavailable

T = TypeVar("T")
logger = logging.getLogger(__name__)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_until_stopped(service: Coroutine[Any, Any, None]) -> None:
    """Ctrl-C, SIGTERM or a closed terminal cancels the service once, and lets it clean up."""

    async def main() -> None:
        task = asyncio.ensure_future(service)
        stopping = False

        def stop() -> None:
            nonlocal stopping
            stopping = stopping or task.cancel()

        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await task

    gc.set_threshold(20_000)  # the default collects every few requests
    uvloop.run(main())


@asynccontextmanager
async def running(*jobs: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Runs background jobs for the length of the block. One that fails ends the block."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            yield
            for task in tasks:
                task.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from failures.exceptions[0].__cause__


async def forever() -> None:
    await asyncio.Event().wait()


async def when_available(call: Callable[[], Awaitable[T]]) -> T:
    """Waits out an outage. The call must be safe to repeat."""
    warned = False
    while True:
        try:
            return await call()
        except Unavailable as error:
            if not warned:
                logger.warning("%s; waiting", error)
            warned = True
            await asyncio.sleep(0.25)
