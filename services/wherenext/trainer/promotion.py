"""Trains one candidate, and decides whether it goes live."""

import logging

from wherenext.common.arrays import Ints
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import TaskName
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
from wherenext.registry.deployment import Decision
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.trainer.comparison import CANDIDATE, LIVE, compare
from wherenext.trainer.drift import drift_after
from wherenext.trainer.held_out import Minimum, NotEnough, even_out_validation
from wherenext.trainer.mixed_events import divide, predicted_events
from wherenext.trainer.schedule import progress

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
    state = models.deployment(task_type.name)
    live = _usable_bundle(models, task_type.name, state.live)
    seen_through = live.manifest.trained_through_micros if live else 0
    shortfall = drift_after(models.decisions(task_type.name)).shortfall

    least = Minimum(settings.gate_labels, settings.gate_users)
    arrived = progress(predicted_events(task_type.name, dataset, least), settings)
    dataset, split = divide(task_type.name, dataset, seen_through, least)
    try:
        task = task_type(dataset, split, Vocabulary({}, settings.train_vocabulary))
        labels = task.timeline.labels(TEST)
        least.require(task.timeline.users[labels])  # without events at unknown places
        even_out_validation(task.timeline)
        model = train(task, spec, seed=0)
    except InvalidInput as error:
        raise NotEnough(str(error)) from None

    labels = task.timeline.subsample(labels, settings.gate_labels)
    ranks = task.served_ranks(TorchNetwork(model, best_device()), labels)
    figures, losses = compare(
        {CANDIDATE: ranks} | _rival_ranks(task, labels, live),
        task.timeline.users[labels],
        settings.gate_tolerance,
        shortfall,
    )
    figures |= arrived | ({"target": task.timeline.target} if task.name == "recommend" else {})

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
        if LIVE in losses and round(shortfall, 3):
            reason += f"; earlier winners have used {shortfall:.3f} of the tolerance"
    elif now.is_held:
        reason = "a rollback is in force: `wherenext models resume` lifts it"
    elif now.live != state.live:
        reason = "the live model changed during the training"
    decision = Decision(
        action="held back" if reason else "won",
        version=manifest.version,
        against=state.live,
        reason=reason
        or "it is no worse than the live model, if any, the fallback and the baselines",
        figures=figures,
    )
    models.record(task.name, decision)
    return decision


def _usable_bundle(models: ModelStore, task: TaskName, version: str) -> Bundle | None:
    try:
        return models.open(task, version) if version else None
    except (UnreadableFormat, InvalidInput) as error:
        logger.error("the live bundle is unusable, so only the baselines count: %s", error)
        return None


def _rival_ranks(task: Task, labels: Ints, live: Bundle | None) -> dict[str, Ints]:
    """Those of the baselines that only count, of the fallback, and of the live model."""
    specs = (parse_spec(name, task.models) for name in task.baselines)
    ranks = {
        spec.name: task.served_ranks(TorchNetwork(train(task, spec, seed=0), best_device()), labels)
        for spec in specs
        if not spec.config.epochs
    }
    ranks["fallback"] = task.served_ranks(None, labels)
    if live:
        with task.timeline.using_vocabulary(live.vocabulary):
            ranks[LIVE] = task.served_ranks(OnnxNetwork(live.graphs), labels)
    return ranks
