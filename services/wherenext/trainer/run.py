"""One run of the trainer. Every step is safe to repeat, to interrupt, and to run twice at once."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from importlib.util import find_spec
from typing import Any

from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import Topic
from wherenext.errors import WherenextError
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.job_reports import reported
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.storage.archive import Archive, open_archive
from wherenext.storage.backends import open_log
from wherenext.trainer.archiver.job import archive_once
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.erasure import erase, read_cutoffs
from wherenext.trainer.schedule import is_due
from wherenext.trainer.training_set import read_training_set


def run_once(
    settings: Settings, model_names: Sequence[str] = (), only_due: bool = False
) -> dict[str, Any]:
    """With no models named, it tries each task's default."""
    models, started = ModelStore(settings.models), clock.now()
    with reported(models, "trainer"):
        archive = open_archive(settings)
        report, cutoffs, failures = asyncio.run(
            _archive_and_erase(settings, archive, models, started)
        )
        pruned = [version for task in DEFAULT_MODELS for version in models.prune(task, started)]
        report |= {"pruned": pruned, "tasks": [], "decisions": []}
        if find_spec("torch") is None:
            report["note"] = "nothing is trained without torch (the `train` extra)"
        else:
            dataset = read_training_set(archive, cutoffs, settings.train_events)
            # Without all of these, a model could learn what is hidden or deleted.
            archive.require_whole(Topic.PLACES, Topic.DELETIONS)
            report["tasks"] = dataset.tasks()
            for model_name in model_names or _default_models(dataset, models, settings, only_due):
                decision = _try(model_name, dataset, models, settings, started)
                report["decisions"].append({"model": model_name} | decision)
        # Only now, so that no such fault stops an erasure, or the training of a replacement.
        archive.require_whole()
        if left := [f"{v} ({why})" for v, why in failures.items() if v not in pruned]:
            raise WherenextError(
                f"deleted users may still be in {'; '.join(left)}. Make another bundle live, "
                "and delete each of these from the model store"
            )
        if "archiver_error" in report:
            raise WherenextError(report["archiver_error"])
    return report


async def _archive_and_erase(
    settings: Settings, archive: Archive, models: ModelStore, started: int
) -> tuple[dict[str, Any], ErasureCutoffs, dict[str, str]]:
    async with aclosing(open_log(settings)) as log:
        try:
            report = await archive_once(settings, log)
        except WherenextError as error:
            report = {"archiver_error": str(error)}
        expired_through, is_archived = (
            settings.expired_through(started),
            "archiver_error" not in report,
        )
        cutoffs = await read_cutoffs(archive, log, expired_through, is_archived)
        erased = await erase(archive, models, log, cutoffs)
    return report | {"erased_events": erased.events}, cutoffs, erased.failures


def _default_models(
    dataset: Dataset, models: ModelStore, settings: Settings, only_due: bool
) -> list[str]:
    return [
        DEFAULT_MODELS[task]
        for task in dataset.tasks()
        if not only_due or is_due(task, dataset, models, settings)
    ]


def _try(
    model_name: str, dataset: Dataset, models: ModelStore, settings: Settings, started: int
) -> dict[str, Any]:
    # Here, because they bring in torch.
    from wherenext.trainer.held_out import NotEnough
    from wherenext.trainer.promotion import try_candidate

    try:
        return try_candidate(model_name, dataset, models, settings, started).model_dump()
    except NotEnough as error:
        return {"action": "waiting", "reason": str(error)}
