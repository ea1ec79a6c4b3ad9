"""Trains one candidate, and decides whether it goes live."""

import logging
from dataclasses import asdict
from typing import Any

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import KIND_OF_TASK
from wherenext.errors import InvalidInput, UnreadableFormat
from wherenext.models.data.timeline import TEST, Split
from wherenext.models.networks.base import TorchNetwork
from wherenext.models.tasks import spec_and_task
from wherenext.models.training.loop import best_device
from wherenext.models.training.metrics import METRICS, estimate
from wherenext.models.training.pipeline import bundle_of, fine_tune, train
from wherenext.models.training.task import Task, parse_spec
from wherenext.ranking.onnx import OnnxNetwork
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.deployment import Decision
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings

logger = logging.getLogger(__name__)
_MAX_HELD_OUT = 20_000


class NotEnough(Exception):
    """There is too little that is new to judge a candidate on."""


def try_candidate(
    model_name: str,
    dataset: Dataset,
    models: ModelStore,
    settings: Settings,
    deletions_through: int,
) -> Decision:
    """The candidate is stored either way, so that a person can still try or promote it."""
    spec, task_type = spec_and_task(model_name)
    spec = spec.within(settings.train_minutes * 60)
    state, live = models.deployment(task_type.name), None
    try:
        live = models.open(task_type.name, state.live) if state.live else None
    except (UnreadableFormat, InvalidInput) as error:
        logger.error("the live bundle is unusable, so only the baselines count: %s", error)

    by_user = dataset.events(KIND_OF_TASK[task_type.name])
    times = np.sort([event.time for events in by_user.values() for event in events])
    split = _split(times, live.manifest.trained_through_micros if live else 0, settings.gate_labels)
    try:
        task = task_type(dataset, split, Vocabulary({}, settings.train_vocabulary))
        labels = task.timeline.labels(TEST)
        if len(labels) < settings.gate_labels:
            raise NotEnough(
                f"{len(labels)} new events follow an earlier one: {settings.gate_labels} must"
            )
        model = train(task, spec, seed=0)
    except InvalidInput as error:
        raise NotEnough(str(error)) from None

    labels = task.timeline.subsample(labels, settings.gate_labels)
    ranks = task.served_ranks(TorchNetwork(model, best_device()), labels)
    rivals = _baseline_ranks(task, labels)
    if live:
        with task.timeline.using_vocabulary(live.vocabulary):
            rivals["live"] = task.served_ranks(OnnxNetwork(live.graphs), labels)
    figures, losses = _compare(task, labels, ranks, rivals, settings.gate_tolerance)

    if not losses:
        task, model = fine_tune(task, model, spec, dataset, seed=0)
    held_out_from = split.test_from or 0
    manifest = models.add(
        bundle_of(task, model, spec, dataset.name, ranks, held_out_from, deletions_through)
    )
    # Read again: a person may have stepped in during the training.
    now = models.deployment(task.name)
    reason = ""
    if losses:
        reason = f"it may be worse than {', '.join(losses)}"
    elif now.is_held:
        reason = "a rollback is in force: `wherenext models resume` lifts it"
    elif now.live != state.live:
        reason = "the live model changed during the training"
    decision = Decision(
        action="held back" if reason else "won",
        version=manifest.version,
        against=state.live,
        reason=reason or "it is no worse than the live model, if any, and the baselines",
        figures=figures | {"events": len(times), "newest_event_micros": int(times[-1])},
    )
    models.record(task.name, decision)
    return decision


def _split(times: Ints, seen_through: int, least: int) -> Split:
    """Holds out the newest events for the promotion check. The live model has learnt none."""
    unseen = int((times > seen_through).sum())
    # Where there are plenty, half of the unseen ones are left for the candidate to learn from.
    wanted = max(min(len(times) // 10, unseen // 2, _MAX_HELD_OUT), 2 * least)
    held_out = min(wanted, unseen, len(times) // 3)
    if held_out < least:
        raise NotEnough(
            f"{unseen:,} new events of {len(times):,}, and it takes {least:,} of {3 * least:,}"
        )
    validation = min(len(times) // 20, _MAX_HELD_OUT)
    return Split(
        validation_from=int(times[-held_out - validation]), test_from=int(times[-held_out])
    )


def _baseline_ranks(task: Task, labels: Ints) -> dict[str, Ints]:
    specs = (parse_spec(name, task.models) for name in task.baselines)
    return {
        spec.name: task.served_ranks(TorchNetwork(train(task, spec, seed=0), best_device()), labels)
        for spec in specs
        if not spec.config.epochs
    }


def _compare(
    task: Task, labels: Ints, ranks: Ints, rivals: dict[str, Ints], tolerance: float
) -> tuple[dict[str, Any], list[str]]:
    """A rival stops it unless the 95% interval of the paired difference is above -tolerance."""
    users, score = task.timeline.users[labels], METRICS["mrr@10"]
    own: Floats = score(ranks)
    leads = {name: estimate(own - score(theirs), users) for name, theirs in rivals.items()}
    figures = {
        "labels": len(labels),
        "tolerance": tolerance,
        "mrr@10": {
            name: float(score(r).mean()) for name, r in {"candidate": ranks, **rivals}.items()
        },
        "lead": {name: asdict(lead) for name, lead in leads.items()},
    }
    return figures, [name for name, lead in leads.items() if lead.low < -tolerance]
