"""Every figure beside its reference, on the real stack. Trains once for each data folder."""

import gc
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import typer
import uvloop

from benchmarks import driver, ingestion, large, serving, worst_calls
from benchmarks.rig import OTHER_CORE, SERVER_CORE, Rig
from wherenext.datasets import synthetic
from wherenext.local.launch import prepare, with_own_home
from wherenext.local.servers import Servers
from wherenext.process.supervisor import Processes
from wherenext.settings import Settings


async def networks(rig):
    """In a process of its own, so that torch stays out of the load generator."""
    subprocess.run([sys.executable, "-m", "benchmarks.networks", rig.data], check=True)


async def conversion(rig):
    """On both cores, though this process is pinned to one."""
    command = [sys.executable, "-m", "benchmarks.conversion"]
    unpin = partial(os.sched_setaffinity, 0, [SERVER_CORE, OTHER_CORE])
    subprocess.run(command, check=True, preexec_fn=unpin)


async def worst(rig):
    worst_calls.main(rig.data, rig.settings.models)


PARTS = {
    "scoring": serving.scoring,
    "mlserver": serving.mlserver,
    "workers": serving.workers,
    "gateway": serving.gateway,
    "embedded": serving.embedded,
    "features": ingestion.features,
    "freshness": ingestion.freshness,
    "store": ingestion.store_size,
    "large": large.catalogues,
    "networks": networks,
    "worst": worst,
    "convert": conversion,
}


def main(data: Path | None = None, seconds: float = 3, only: str = ",".join(PARTS)):
    settings = with_own_home(Settings(scoring_workers=1), "bench", data)
    settings.make_home()
    with Processes(settings.home / "logs") as processes:
        uvloop.run(run(settings, processes, data, seconds, [PARTS[p] for p in only.split(",")]))


async def run(settings, processes, data, seconds, parts):
    dataset = await prepare(settings, processes, data, None, offer_city=True)
    for state in ("kafka", "valkey"):  # so that the load is timed from empty
        shutil.rmtree(settings.home / state, ignore_errors=True)
    servers = Servers(settings, processes)
    await servers.start()
    rig = Rig(servers.settings, processes, data or settings.home / synthetic.NAME, dataset, seconds)
    rig.settings = rig.on_new_ports()
    await ingestion.load_rate(rig)
    for pid in (processes.pid("kafka"), processes.pid("valkey"), os.getpid()):
        driver.pin(pid, OTHER_CORE)
    gc.freeze()  # or collecting our own data would pass for the server's latency
    for part in parts:
        await part(rig)


if __name__ == "__main__":
    typer.run(main)
