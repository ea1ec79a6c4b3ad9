"""Trains models on one part of a dataset and measures them on another, beside the baselines."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.common.console import say
from wherenext.errors import InvalidInput
from wherenext.models.networks.base import Model, TorchNetwork
from wherenext.models.training.loop import best_device
from wherenext.models.training.metrics import METRICS, Estimate, estimate
from wherenext.models.training.pipeline import train
from wherenext.models.training.task import Task, View, parse_recipe

Figures = dict[str, Estimate]  # by metric


@dataclass
class ViewResult:
    labels: int
    models: dict[str, Figures]
    best_baseline: str | None = None  # by MRR@10 on these same labels, which favours it
    over_best_baseline: dict[str, Figures] = field(default_factory=dict)  # paired differences


@dataclass
class Evaluation:
    views: dict[str, ViewResult]
    training_seconds: dict[str, float]


def evaluate(
    task: Task,
    specs: Sequence[str],
    part: int,
    seeds: Sequence[int],
    singled_out: Ints,
    inspect: Callable[[str, Model], None] = lambda spec, model: None,
) -> Evaluation:
    """A label's value is its mean over the seeds. `inspect` sees each trained model."""
    recipes = {spec: parse_recipe(spec, task.models) for spec in specs}
    labels = task.history.labels(part)
    if not len(labels):
        raise InvalidInput("this split leaves no event to evaluate on: it needs more data")
    runs: dict[str, dict[str, list[View]]] = defaultdict(lambda: defaultdict(list))
    seconds: dict[str, list[float]] = defaultdict(list)
    for spec, recipe in recipes.items():
        for seed in seeds if recipe.config.epochs else seeds[:1]:
            say(f"Evaluating {spec}" + (f", seed {seed}" if recipe.config.epochs else ""))
            started = time.monotonic()
            model = train(task, recipe, seed)
            seconds[spec].append(time.monotonic() - started)
            for name, view in task.views(
                TorchNetwork(model, best_device()), labels, singled_out
            ).items():
                if len(view.labels):
                    runs[name][spec].append(view)
            inspect(spec, model)
    return Evaluation(
        {name: _summarise(task, by_model) for name, by_model in runs.items()},
        {spec: round(float(np.mean(taken)), 1) for spec, taken in seconds.items()},
    )


def _summarise(task: Task, by_model: dict[str, list[View]]) -> ViewResult:
    users = task.history.users[next(iter(by_model.values()))[0].labels]
    values = {spec: _values(views) for spec, views in by_model.items()}
    result = ViewResult(
        len(users),
        {
            spec: {name: estimate(v, users) for name, v in each.items()}
            for spec, each in values.items()
        },
    )
    if baselines := [spec for spec in values if spec in task.baselines]:
        best = result.best_baseline = max(baselines, key=lambda spec: values[spec]["mrr@10"].mean())
        result.over_best_baseline = {
            spec: {name: estimate(v - values[best][name], users) for name, v in each.items()}
            for spec, each in values.items()
            if spec not in baselines
        }
    return result


def _values(views: list[View]) -> dict[str, Floats]:
    values = {
        name: np.mean([metric(v.ranks) for v in views], 0) for name, metric in METRICS.items()
    }
    return values | {name: np.mean([v.extras[name] for v in views], 0) for name in views[0].extras}
