"""From a model spec to a trained model, and from that to a bundle."""

import numpy as np
import torch

from wherenext.common.arrays import Ints
from wherenext.common.console import say
from wherenext.datasets.dataset import Dataset
from wherenext.errors import InvalidInput
from wherenext.models.data.timeline import TEST, TRAIN, VALIDATION, Split
from wherenext.models.networks.base import Model, TorchNetwork
from wherenext.models.training.export import check_parity, export
from wherenext.models.training.loop import best_device, fit
from wherenext.models.training.metrics import METRICS, mean_reciprocal_rank
from wherenext.models.training.task import ModelSpec, Task
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle, Manifest

_EVERYTHING = Split(shares=(1, 1))


def train(task: Task, spec: ModelSpec, seed: int) -> Model:
    """Learns from the training part, and chooses a checkpoint on the validation part."""
    torch.manual_seed(seed)
    timeline, device = task.timeline, best_device()
    model = spec.model_type(timeline.vocabulary, spec.config).to(device)
    model.calibrate(timeline)
    if spec.config.epochs:
        batches = task.batches(model, timeline.examples(), device)
        if not len(batches):
            raise InvalidInput(f"too few events to train {spec.name}: no user has a usable pair")
        labels = timeline.subsample(timeline.labels(VALIDATION), 1000)
        network = TorchNetwork(model, device)
        say(f"Training {spec.name} on {len(batches):,} examples ({device})")
        fit(
            model,
            batches,
            lambda: mean_reciprocal_rank(task.ranks(network, labels)),
            spec.config,
            seed,
        )
    return model.eval()


def fine_tune(
    earlier: Task, model: Model, spec: ModelSpec, dataset: Dataset, seed: int
) -> tuple[Task, Model]:
    """Trains further on the events that were held out, adding their new users and items."""
    task = type(earlier)(dataset, _EVERYTHING, earlier.timeline.vocabulary)
    device = best_device()
    grown = spec.model_type(task.timeline.vocabulary, spec.config).to(device)
    state = grown.state_dict()
    for name, learnt in model.state_dict().items():
        (state[name][: len(learnt)] if learnt.dim() else state[name]).copy_(learnt)
    grown.calibrate(task.timeline)
    if spec.config.epochs:
        labels = task.timeline.examples()
        is_new = earlier.timeline.parts[labels] != TRAIN
        # As many older examples again, so that the newest weeks do not push out the rest.
        older = np.random.default_rng(seed).permutation(labels[~is_new])[: is_new.sum()]
        batches = task.batches(grown, np.concatenate([labels[is_new], older]), device)
        config = spec.config
        gentler = {"epochs": 2, "least_steps": 0, "seconds": config.seconds / 4}
        gentler["learning_rate"] = config.learning_rate / 3
        if len(batches):
            say(f"Continuing on the newest events: {len(batches):,} examples")
            fit(grown, batches, None, spec.config.model_copy(update=gentler), seed)
    return task, grown.eval()


def exported(task: Task, model: Model) -> dict[str, bytes]:
    say("Exporting to ONNX, and checking it against torch")
    events = len(task.timeline.times)
    labels = np.linspace(1, events - 1, 16).astype(np.int64) % events
    sample = task.sample(TorchNetwork(model.cpu(), "cpu"), labels)
    graphs = export(model, sample)
    check_parity(model, graphs, sample)
    return graphs


def bundle_of(
    task: Task,
    model: Model,
    spec: ModelSpec,
    data: str,
    ranks: Ints,
    held_out_from: int,
    deletions_through: int = 0,
) -> Bundle:
    """`ranks` are those of the held-out events, from before the model learnt them."""
    timeline = task.timeline
    manifest = Manifest(
        task=task.name,
        model=spec.name,
        data=data,
        held_out_from_micros=held_out_from,
        trained_through_micros=int(timeline.times[timeline.parts != TEST].max(initial=0)),
        deletions_through_micros=deletions_through,
        settings=spec.config.model_dump(),
        metrics={
            name: float(metric(ranks).mean()) for name, metric in METRICS.items() if len(ranks)
        },
    )
    return Bundle(manifest, timeline.vocabulary, exported(task, model))


def train_bundle(task_type: type[Task], dataset: Dataset, spec: ModelSpec, seed: int) -> Bundle:
    """The newest tenth of the events validates, and is then learnt too."""
    task = task_type(dataset, Split(shares=(0.9, 1)), Vocabulary({}))
    model, timeline = train(task, spec, seed), task.timeline
    labels = timeline.subsample(timeline.labels(VALIDATION), 1000)
    ranks = task.served_ranks(TorchNetwork(model, best_device()), labels)
    held_out_from = int(timeline.times[timeline.parts == VALIDATION].min())
    task, model = fine_tune(task, model, spec, dataset, seed)
    return bundle_of(task, model, spec, dataset.name, ranks, held_out_from)
