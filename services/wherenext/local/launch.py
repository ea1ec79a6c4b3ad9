"""What demo, serve and up do around a running system: train, load, and say what to try."""

import asyncio
import hashlib
import shutil
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from wherenext.common import clock
from wherenext.common.console import say
from wherenext.datasets import synthetic
from wherenext.datasets.dataset import Dataset, count_events
from wherenext.datasets.folder import read_folder
from wherenext.datasets.publish import load
from wherenext.datasets.readers.values import zone_named
from wherenext.domain.kinds import TaskName
from wherenext.errors import InvalidInput, WherenextError
from wherenext.gateway.map_page import DemoHints
from wherenext.local.welcome import hints_of, welcome
from wherenext.models.data.targets import target_events
from wherenext.process.lifecycle import forever
from wherenext.process.supervisor import WHERENEXT, Processes, free_ports, require_free_port
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.transport.access.admission import require_authentication
from wherenext.transport.api import Handlers

# With fewer events a model predicts no better than the fallback, so the promotion check decides.
_ENOUGH_TO_TRAIN_UNCHECKED = 8000


@dataclass(frozen=True)
class System:
    settings: Settings
    handlers: Handlers
    settle: Callable[[], Awaitable[None]]  # returns once answers reflect all that is published
    addresses: dict[str, str]  # besides the API's
    metrics: dict[str, str]  # each child's address


Start = Callable[
    [Settings, Processes, Callable[[], bool], DemoHints], AbstractAsyncContextManager[System]
]


def with_own_home(settings: Settings, command: str, data: Path | None) -> Settings:
    """Unless a home is named, each data folder gets its own, so that trials never mix."""
    if "home" in settings.model_fields_set:
        return settings
    name = "city"
    if data is not None:
        name = f"{data.resolve().name}-{hashlib.sha256(bytes(data.resolve())).hexdigest()[:6]}"
    settings.make_home()
    return settings.model_copy(update={"home": settings.home / f"{command}-{name}"})


async def launch(
    start: Start,
    settings: Settings,
    data: Path | None,
    timezone: str | None,
    offer_city: bool,
    upkeep: bool = True,
    opens_page: bool = False,
    public: bool = False,
) -> None:
    """`upkeep` adds the archiver and the trainer."""
    require_authentication(settings)  # now, not after minutes of training
    require_free_port(settings.host, settings.http_port, "--http-port")
    require_free_port(settings.host, settings.grpc_port, "--grpc-port")
    settings.make_home()
    with _hold(settings.home), Processes(settings.home / "logs") as processes:
        least = _ENOUGH_TO_TRAIN_UNCHECKED if upkeep else 0
        dataset = await prepare(settings, processes, data, timezone, offer_city, public, least)
        is_loaded, hints = (
            False,
            hints_of(dataset, is_generated=data is None) if dataset else DemoHints(),
        )
        async with start(settings, processes, lambda: is_loaded, hints) as system:
            if dataset is not None:
                await system.settle()  # an update that withholds a place waits to be applied
                await load(dataset, system.handlers["Publish"])
            await system.settle()
            is_loaded = True
            del dataset
            for job in ("archiver", "trainer") if upkeep else ():
                system.metrics[job] = start_service(processes, system.settings, job)
            addresses = system.addresses | {
                f"{name} metrics": f"http://{at}/metrics" for name, at in system.metrics.items()
            }
            await welcome(settings, system.handlers, addresses, hints, opens_page)
            await forever()


def start_service(processes: Processes, settings: Settings, name: str) -> str:
    """On loopback, whatever the API's host. Returns the address of its metrics."""
    [port] = free_ports(1)
    own = settings.model_copy(update={"host": "127.0.0.1", "metrics_port": port})
    own.tls_cert_file = own.tls_key_file = None
    own.scoring_workers = settings.scoring_workers or 1  # the machine is shared
    processes.start(name, [*WHERENEXT, "run", name], own.environment())
    return own.address(port)


async def prepare(
    settings: Settings,
    processes: Processes,
    data: Path | None,
    timezone: str | None,
    offer_city: bool,
    public: bool = False,
    least_events: int = 0,
) -> Dataset | None:
    """Reads the data, and trains for each task that has enough events and no model."""
    if public and data is None:
        raise InvalidInput("--public goes with --data")
    if data is None and offer_city:
        data = _city_folder(settings.home)
    if data is None:
        return None
    say(f"Reading {data}")
    dataset = await asyncio.to_thread(read_folder, data, zone_named(timezone), public)
    if tasks := _tasks_to_train(ModelStore(settings.models), dataset, least_events):
        options = [f"--data={data}", f"--home={settings.home}", f"--timezone={timezone or ''}"]
        options += (f"--model={DEFAULT_MODELS[task]}" for task in tasks)
        await _train(processes, *options, *(["--public"] if public else []))
    return dataset


def _hold(home: Path) -> AbstractContextManager[object]:
    try:
        return FileLock(home / "lock").acquire(timeout=0)
    except Timeout:
        raise WherenextError(
            f"another wherenext is using {home}: stop it, or pass --home"
        ) from None


def _city_folder(home: Path) -> Path | None:
    """Only for a new home, or one that began with the city: it must never mix with real data."""
    folder = home / synthetic.NAME
    if not folder.exists():
        if any((home / name).exists() for name in ("log.sqlite", "kafka", "models", "archive")):
            return None
        say("No --data: generating a city")
        draft = folder.with_suffix(".partial")
        shutil.rmtree(draft, ignore_errors=True)
        synthetic.write_city(draft, end=clock.now())
        draft.rename(folder)
    return folder


def _tasks_to_train(store: ModelStore, dataset: Dataset, least_events: int) -> list[TaskName]:
    tasks = []
    for task in dataset.tasks():
        if store.deployment(task).live:
            continue
        predicted = target_events(dataset) if task == "recommend" else dataset.queries
        if count_events(predicted) >= least_events:
            tasks.append(task)
        else:
            say(f"Few events to {task} from: the fallback answers until a model is as good.")
    return tasks


async def _train(processes: Processes, *options: str) -> None:
    if find_spec("torch") is None:
        say("No torch (the `train` extra), so no model: answers come from the fallback.")
        return
    processes.start("training", [*WHERENEXT, "train", *options], logged=False)
    try:
        await processes.finish("training")
    except WherenextError as error:
        say(f"{error}. Where there is no model, answers come from the fallback.")
