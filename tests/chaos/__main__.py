"""`make chaos` and `make soak`. Both train once, on the generated city."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import typer
import uvloop

from tests.chaos.faults import FAULTS
from tests.chaos.run import run_chaos
from tests.chaos.soak import run_soak
from wherenext.common import clock
from wherenext.datasets.synthetic import write_city
from wherenext.process.supervisor import WHERENEXT
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings

os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
app = typer.Typer(pretty_exceptions_enable=False)


@app.command()
def chaos(seeds: int = 1, first_seed: int = 0, events: int = 200_000, only: str = ""):
    """`only` keeps the faults whose name contains it."""
    faults, models = [fault for fault in FAULTS if only in fault.__name__], trained()
    for seed in itertools.islice(itertools.count(first_seed), seeds):
        home = Path(tempfile.mkdtemp(prefix="wherenext-chaos-"))
        print(f"Seed {seed}; logs stay in {home / 'logs'} if it fails", flush=True)
        uvloop.run(run_chaos(home, models, seed, events, faults))
        shutil.rmtree(home)
        print(f"Seed {seed} passed: every window is exact", flush=True)


@app.command()
def soak(minutes: float = 20):
    with tempfile.TemporaryDirectory() as home:
        shutil.copytree(trained(), Path(home, "models"))
        uvloop.run(run_soak(Path(home), minutes))


def trained():
    settings = Settings()
    settings.make_home()
    home = settings.home / "chaos"
    if not ModelStore(home / "models").deployment("suggest").live:
        write_city(home / "city", end=clock.now())
        subprocess.run([*WHERENEXT, "train", "--data", home / "city", "--home", home], check=True)
    return (home / "models").resolve()


app()
