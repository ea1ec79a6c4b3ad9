"""Starting and stopping a service."""

import asyncio
import gc
import logging
import os
import signal
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import Any, TypeVar

import uvloop

from wherenext.errors import Unavailable

T = TypeVar("T")
logger = logging.getLogger(__name__)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_REMINDER_SECONDS = 60
_THREAD_SECONDS = 3


def run_until_stopped(service: Coroutine[Any, Any, None]) -> None:
    """Ctrl-C, SIGTERM or a closed terminal cancels the service once, and lets it clean up."""
    cleanup = ExitStack()

    async def main() -> None:
        task = asyncio.ensure_future(service)
        stopping = False

        def stop() -> None:
            nonlocal stopping
            stopping = stopping or task.cancel()

        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, stop)
        await asyncio.wait([task])
        failure = None if task.cancelled() else task.exception()
        # Python waits for its pool's threads, and one may be in a call that hangs for minutes.
        cleanup.enter_context(exiting_after(_THREAD_SECONDS, status=int(bool(failure))))
        if failure:
            raise failure

    gc.set_threshold(20_000)  # the default collects every few requests
    with cleanup:
        uvloop.run(main())


@contextmanager
def exiting_after(seconds: float, status: int) -> Iterator[None]:
    """Ends the process if the block takes longer, so that whatever runs it can start another."""

    def give_up() -> None:
        logger.warning("stopping without a call that has not returned")
        os._exit(status)

    (deadline := threading.Timer(seconds, give_up)).start()
    try:
        yield
    finally:
        deadline.cancel()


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


class OutageLog:
    """Logs a failure that keeps recurring: when its cause changes, and otherwise once a minute."""

    def __init__(self, log: logging.Logger) -> None:
        self._log, self._cause, self._remind_at = log, "", 0.0

    def note(self, cause: str, level: int = logging.WARNING) -> None:
        if cause != self._cause or time.monotonic() >= self._remind_at:
            self._log.log(level, "%s", cause)
            self._cause, self._remind_at = cause, time.monotonic() + _REMINDER_SECONDS


async def when_available(call: Callable[[], Awaitable[T]]) -> T:
    """Waits out an outage. The call must be safe to repeat."""
    outage = OutageLog(logger)
    while True:
        try:
            return await call()
        except Unavailable as error:
            outage.note(f"{error}; waiting")
            await asyncio.sleep(0.25)
