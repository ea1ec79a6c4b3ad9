"""One run: each fault in a seeded order, and then every window against what was acknowledged."""

import asyncio
import random
import time

from tests.chaos.system import running_system
from tests.chaos.traffic import DOOMED, PUBLIC, WITHHELD, Traffic
from tests.support.api import eventually
from wherenext.process.lifecycle import running
from wherenext.v1.events_pb2 import PublishRequest
from wherenext.v1.recommender_pb2 import RecommendRequest

_CALLERS = 4
_SECONDS_PER_FAULT = 12  # about; it sets the pace of the events


async def run_chaos(home, models, seed, events, faults):
    async with running_system(home, models_url=str(models)) as (system, channel):
        traffic = Traffic(channel, seed, events)
        await stock(traffic)
        jobs = [
            job() for job in (traffic.keep_publishing, traffic.keep_asking) for _ in range(_CALLERS)
        ]
        traffic.spread_over(_SECONDS_PER_FAULT * (len(faults) + 2), _CALLERS)
        async with running(*jobs):
            for fault in random.Random(seed).sample(faults, len(faults)):
                await asyncio.sleep(traffic.chance.uniform(0.5, 1.5))
                traffic.outcomes.clear()
                started, seconds = time.monotonic(), await fault(system, traffic)
                note = f", fresh again in {seconds:.1f} s" if seconds else ""
                print(f"  {fault.__name__}: {time.monotonic() - started:.0f} s{note}", flush=True)
                assert not traffic.failures(), (fault.__name__, traffic.outcomes)
                for name in system.metrics_ports:
                    system.processes.require_running(name)
            await traffic.publish_the_rest()
        await traffic.seconds_until_fresh()
        await traffic.require_exact_windows()
        await eventually(traffic.shows_only_the_spared)
        assert not await system.metric("features-1", "wherenext_rebuild_gaps")


async def stock(traffic):
    async def is_stocked():
        answer = await traffic.calls["Recommend"](RecommendRequest(user_id="stranger", limit=100))
        return len(answer.places) == 100

    await traffic.calls["Publish"](PublishRequest(places=WITHHELD + PUBLIC + DOOMED))
    await traffic.seconds_until_fresh()
    await asyncio.sleep(0.5)
    await eventually(is_stocked)
