"""Steady traffic, with new models every 20 seconds, while each service's memory is watched."""

import asyncio
import statistics
from dataclasses import replace

import psutil

from tests.chaos.run import stock
from tests.chaos.system import running_system
from tests.chaos.traffic import Traffic
from wherenext.common.console import print_table
from wherenext.process.lifecycle import running
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.deployment import Decision
from wherenext.registry.model_store import ModelStore
from wherenext.v1.recommender_pb2 import SuggestRequest

_SWAP_SECONDS, _MAX_GROWTH = 20, 1.05


async def run_soak(home, minutes):
    async with running_system(home) as (system, channel):
        traffic, samples = Traffic(channel, 0, 40_000), []
        await stock(traffic)

        async def publish_again_and_again():
            while True:
                while traffic.unsent:
                    await asyncio.gather(traffic.publish_next(), asyncio.sleep(0.05))
                traffic.begin_again()

        async with running(publish_again_and_again(), *(traffic.keep_asking() for _ in range(4))):
            for _ in range(int(minutes * 60 / _SWAP_SECONDS)):
                version = await asyncio.to_thread(_swap_models, ModelStore(system.settings.models))
                await asyncio.sleep(_SWAP_SECONDS)
                assert (
                    await traffic.calls["Suggest"](SuggestRequest(user_id="u0"))
                ).model_version == version
                samples.append({name: _megabytes(system, name) for name in system.metrics_ports})
        assert not traffic.failures(), traffic.outcomes

    size = len(samples) // 4
    quarters = {
        name: [statistics.median(s[name] for s in samples[n * size :][:size]) for n in range(4)]
        for name in samples[0]
    }
    rows = [(name, *(f"{mb:.0f}" for mb in figures)) for name, figures in quarters.items()]
    title = f"Median MB; {len(samples)} swaps of both models, {traffic.outcomes.total():,} calls"
    print_table(("Service", "First quarter", "Second", "Third", "Fourth"), rows, title)
    assert all(figures[3] < figures[1] * _MAX_GROWTH for figures in quarters.values())


def _swap_models(store):
    for task in DEFAULT_MODELS:
        bundle = store.open(task, store.deployment(task).live)
        copy = replace(bundle, manifest=bundle.manifest.model_copy(update={"version": ""}))
        store.record(
            task, Decision(action="promoted", version=(version := store.add(copy).version))
        )
    return version


def _megabytes(system, name):
    return psutil.Process(system.processes.pid(name)).memory_info().rss / 1e6
