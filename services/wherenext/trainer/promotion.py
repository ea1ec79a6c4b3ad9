"""Trains one candidate, and decides whether it goes live."""

import logging
from dataclasses import replace
from typing import Any

from wherenext.common.arrays import Ints
from wherenext.datasets.dataset import Dataset, count_events
from wherenext.domain.kinds import KIND_OF_TASK, TaskName
from wherenext.errors import InvalidInput, UnreadableFormat
from wherenext.models.data.timeline import TEST
from wherenext.models.networks.base import TorchNetwork
from wherenext.models.tasks import spec_and_task
from wherenext.models.training.loop import best_device
from wherenext.models.training.pipeline import bundle_of, fine_tune, train
from wherenext.models.training.task import Task, parse_spec
from wherenext.ranking.onnx import OnnxNetwork
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle
from wherenext.registry.deployment import Decision, Deployment
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.trainer.comparison import CANDIDATE, LIVE, REFERENCE, compare
from wherenext.trainer.held_out import Minimum, NotEnough, even_out_validation, hold_out

logger = logging.getLogger(__name__)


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
    state, kind = models.deployment(task_type.name), KIND_OF_TASK[task_type.name]
    bundles = _rival_bundles(models, task_type.name, state)
    seen_through = max((b.manifest.trained_through_micros for b in bundles.values()), default=0)

    by_user, least = dataset.events(kind), Minimum(settings.gate_labels, settings.gate_users)
    kept, split = hold_out(by_user, seen_through, least)
    changes: dict[str, Any] = {kind.name: kept}
    dataset = replace(dataset, **changes)
    try:
        task = task_type(dataset, split, Vocabulary({}, settings.train_vocabulary))
        labels = task.timeline.labels(TEST)
        least.require(task.timeline.users[labels])  # without check-ins at unknown places
        even_out_validation(task.timeline)
        model = train(task, spec, seed=0)
    except InvalidInput as error:
        raise NotEnough(str(error)) from None

    labels = task.timeline.subsample(labels, settings.gate_labels)
    ranks = task.served_ranks(TorchNetwork(model, best_device()), labels)
    figures, losses = compare(
        {CANDIDATE: ranks} | _rival_ranks(task, labels, bundles),
        task.timeline.users[labels],
        state,
        settings.gate_tolerance,
    )
    figures["events"] = count_events(by_user)
    figures["newest_event_micros"] = max(events[-1].time for events in by_user.values() if events)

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
        figures=figures,
    )
    models.record(task.name, decision)
    return decision


def _rival_bundles(models: ModelStore, task: TaskName, state: Deployment) -> dict[str, Bundle]:
    versions, bundles = {LIVE: state.live}, {}
    if state.reference != state.live and state.reference in models.versions(task):
        versions[REFERENCE] = state.reference
    for name, version in versions.items():
        try:
            if version:
                bundles[name] = models.open(task, version)
        except (UnreadableFormat, InvalidInput) as error:
            logger.error(
                "the %s bundle is unusable, so only the other rivals count: %s", name, error
            )
    return bundles


def _rival_ranks(task: Task, labels: Ints, bundles: dict[str, Bundle]) -> dict[str, Ints]:
    """Those of the baselines that only count, and of the bundles."""
    specs = (parse_spec(name, task.models) for name in task.baselines)
    ranks = {
        spec.name: task.served_ranks(TorchNetwork(train(task, spec, seed=0), best_device()), labels)
        for spec in specs
        if not spec.config.epochs
    }
    for name, bundle in bundles.items():
        with task.timeline.using_vocabulary(bundle.vocabulary):
            ranks[name] = task.served_ranks(OnnxNetwork(bundle.graphs), labels)
    return ranks
