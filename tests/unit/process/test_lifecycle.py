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
