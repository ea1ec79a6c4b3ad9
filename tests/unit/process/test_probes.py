import asyncio
from queue import SimpleQueue
from types import SimpleNamespace

from tests.support.api import eventually
from wherenext.process import probes


async def test_a_collector_that_hangs_gives_its_last_result_until_that_is_stale(monkeypatch):
    def gives(wanted):
        return eventually(lambda: asyncio.sleep(0, collector.collect() == wanted))

    results = SimpleQueue()
    collector = probes.InBackground(SimpleNamespace(collect=results.get))
    assert collector.collect() == []
    results.put(["first"])
    assert await gives(["first"]) and collector.collect() == ["first"]
    with monkeypatch.context() as patch:
        patch.setattr(probes, "_STALE_SECONDS", 0)
        assert await gives([])
    results.put(["second"])
    assert await gives(["second"])
