import subprocess
import sys
from types import SimpleNamespace

from wherenext.errors import Unavailable
from wherenext.process import lifecycle


async def test_a_wait_is_logged_when_its_cause_changes_and_once_a_minute(monkeypatch, caplog):
    attempts = iter([(0, "down"), (30, "down"), (31, "full"), (90, "full"), (91, "full")])
    now = 0

    async def call():
        nonlocal now
        for now, cause in attempts:  # noqa: B007
            raise Unavailable(cause)
        return "done"

    monkeypatch.setattr(lifecycle, "time", SimpleNamespace(monotonic=lambda: now))
    assert await lifecycle.when_available(call) == "done"
    assert caplog.messages == ["down; waiting", "full; waiting", "full; waiting"]


def test_a_service_that_fails_exits_even_if_one_of_its_threads_hangs():
    program = """
import asyncio, threading
from wherenext.process import lifecycle
async def service():
    asyncio.get_running_loop().run_in_executor(None, threading.Event().wait)
    raise ValueError
lifecycle._THREAD_SECONDS = 0.1
lifecycle.run_until_stopped(service())
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60, check=False).returncode == 1
