"""From a recipe to a trained model, and from that to a bundle."""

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
from wherenext.models.training.task import Recipe, Task
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle, Manifest

_EVERYTHING = Split(shares=(1, 1))


def train(task: Task, recipe: Recipe, seed: int) -> Model:
    """Learns from the training part, and chooses a checkpoint on the validation part."""
    torch.manual_seed(seed)
    history, device = task.history, best_device()
    model = recipe.model_type(history.vocabulary, recipe.config).to(device)
    model.calibrate(history)
    if recipe.config.epochs:
        lessons = task.lessons(model, history.labels(TRAIN), device)
        if not len(lessons):
            raise InvalidInput(f"too few events to train {recipe.name}: no user has a usable pair")
        labels = history.affordable(history.labels(VALIDATION), 1000)
        network = TorchNetwork(model, device)
        say(f"Training {recipe.name} on {len(lessons):,} examples ({device})")
        fit(
            model,
            lessons,
            lambda: mean_reciprocal_rank(task.ranks(network, labels)),
            recipe.config,
            seed,
        )
    return model.eval()


def bring_up_to_date(
    earlier: Task, model: Model, recipe: Recipe, dataset: Dataset, seed: int
) -> tuple[Task, Model]:
    """Goes on to the events that were held out, with the users and items that are new in them."""
    task = type(earlier)(dataset, _EVERYTHING, earlier.history.vocabulary)
    device = best_device()
    grown = recipe.model_type(task.history.vocabulary, recipe.config).to(device)
    state = grown.state_dict()
    for name, learnt in model.state_dict().items():
        (state[name][: len(learnt)] if learnt.dim() else state[name]).copy_(learnt)
    grown.calibrate(task.history)
    if recipe.config.epochs:
        labels = task.history.labels(TRAIN)
        is_new = earlier.history.parts[labels] != TRAIN
        # As many older examples again, so that the newest weeks do not push out the rest.
        older = np.random.default_rng(seed).permutation(labels[~is_new])[: is_new.sum()]
        lessons = task.lessons(grown, np.concatenate([labels[is_new], older]), device)
        config = recipe.config
        gentler = {"epochs": 2, "least_steps": 0, "seconds": config.seconds / 4}
        gentler["learning_rate"] = config.learning_rate / 3
        if len(lessons):
            say(f"Continuing on the newest events: {len(lessons):,} examples")
            fit(grown, lessons, None, recipe.config.model_copy(update=gentler), seed)
    return task, grown.eval()


def exported(task: Task, model: Model) -> dict[str, bytes]:
    say("Exporting to ONNX, and checking it against torch")
    events = len(task.history.times)
    labels = np.linspace(1, events - 1, 16).astype(np.int64) % events
    sample = task.sample(TorchNetwork(model.cpu(), "cpu"), labels)
    graphs = export(model, sample)
    check_parity(model, graphs, sample)
    return graphs


def bundle_of(
    task: Task,
    model: Model,
    recipe: Recipe,
    data: str,
    ranks: Ints,
    held_out_from: int,
    deletions_through: int = 0,
) -> Bundle:
    """`ranks` are those of the held-out events, from before the model learnt them."""
    history = task.history
    manifest = Manifest(
        task=task.name,
        model=recipe.name,
        data=data,
        held_out_from_micros=held_out_from,
        trained_through_micros=int(history.times[history.parts != TEST].max(initial=0)),
        deletions_through_micros=deletions_through,
        settings=recipe.config.model_dump(),
        metrics={
            name: float(metric(ranks).mean()) for name, metric in METRICS.items() if len(ranks)
        },
    )
    return Bundle(manifest, history.vocabulary, exported(task, model))


def train_bundle(task_type: type[Task], dataset: Dataset, recipe: Recipe, seed: int) -> Bundle:
    """The newest tenth of the events validates, and is then learnt too."""
    task = task_type(dataset, Split(shares=(0.9, 1)), Vocabulary({}))
    model, history = train(task, recipe, seed), task.history
    labels = history.affordable(history.labels(VALIDATION), 1000)
    ranks = task.served_ranks(TorchNetwork(model, best_device()), labels)
    held_out_from = int(history.times[history.parts == VALIDATION].min())
    task, model = bring_up_to_date(task, model, recipe, dataset, seed)
    return bundle_of(task, model, recipe, dataset.name, ranks, held_out_from)
