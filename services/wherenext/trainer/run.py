"""One run of the trainer. Every step is safe to repeat, to interrupt, and to run twice at once."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from importlib.util import find_spec
from typing import Any

from wherenext.common import clock
from wherenext.datasets.dataset import Dataset, count_events
from wherenext.registry.bundle import DEFAULT_MODELS, TaskName
from wherenext.registry.job_reports import reported
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.storage.archive import Archive
from wherenext.storage.backends import open_log
from wherenext.trainer.archiver.job import archive_once
from wherenext.trainer.erasure import ErasureCutoffs, erase
from wherenext.trainer.training_set import read_training_set


def run_once(
    settings: Settings, model_names: Sequence[str] = (), only_due: bool = False
) -> dict[str, Any]:
    """With no specs, it tries each task's default model."""
    with reported(models := ModelStore(settings.models), "trainer"):
        return _run(settings, models, model_names, only_due)


def _run(
    settings: Settings, models: ModelStore, model_names: Sequence[str], only_due: bool
) -> dict[str, Any]:
    started, archive = clock.now(), Archive(settings.archive)

    async def tend_the_data() -> tuple[dict[str, Any], ErasureCutoffs]:
        async with aclosing(open_log(settings)) as log:
            report = await archive_once(settings, log)
            cutoffs = ErasureCutoffs(archive.deletions(), settings.expired_through(started))
            return report | {"erased_events": await erase(archive, models, log, cutoffs)}, cutoffs

    report, cutoffs = asyncio.run(tend_the_data())
    report["pruned"] = [
        version for task in DEFAULT_MODELS for version in models.prune(task, started)
    ]
    report["tasks"], report["decisions"] = [], []
    if find_spec("torch") is None:
        return report | {"note": "nothing is trained without torch (the `train` extra)"}

    dataset = read_training_set(archive, cutoffs, settings.train_events)
    report["tasks"] = [task for task in DEFAULT_MODELS if dataset.events(task)]
    wanted = model_names or [
        model
        for task, model in DEFAULT_MODELS.items()
        if dataset.events(task) and (not only_due or _is_due(task, dataset, models, settings))
    ]
    for model_name in wanted:
        report["decisions"].append(
            {"model": model_name} | _try(model_name, dataset, models, settings, started)
        )
    return report


def _try(
    model_name: str, dataset: Dataset, models: ModelStore, settings: Settings, started: int
) -> dict[str, Any]:
    from wherenext.trainer.promotion import (
        NotEnough,
        try_candidate,  # brings in torch
    )

    try:
        return try_candidate(model_name, dataset, models, settings, started).model_dump()
    except NotEnough as error:
        return {"action": "waiting", "reason": str(error)}


def _is_due(task: TaskName, dataset: Dataset, models: ModelStore, settings: Settings) -> bool:
    """While one task has no model, runs are frequent; that must not retrain the other each time."""
    tries = [d for d in models.decisions(task) if d.action in ("won", "held back")]
    if not tries:
        return True
    last, by_user = tries[-1].figures, dataset.events(task)
    later = sum(e.time > last["newest_event_micros"] for events in by_user.values() for e in events)
    fresh = max(later, count_events(by_user) - last["events"])  # a backfill adds older ones
    has_rested = clock.now() - tries[-1].time_micros >= settings.train_every_hours * clock.HOUR / 2
    return fresh >= settings.gate_labels and (has_rested or not models.deployment(task).live)
