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
from wherenext.models.recommend.task import RecommendTask
from wherenext.models.training.loop import best_device
from wherenext.models.training.metrics import METRICS, Estimate, estimate
from wherenext.models.training.pipeline import train
from wherenext.models.training.task import Task, View, parse_spec
from wherenext.ranking.base import Network

FALLBACK = "fallback"  # in place of a model's name: what serves while no model is live
Figures = dict[str, Estimate]  # by metric


@dataclass
class ViewResult:
    labels: int
    users: int
    models: dict[str, Figures]
    best_baseline: str | None = None  # by MRR@10 on these same labels, which favours it
    over_best_baseline: dict[str, Figures] = field(default_factory=dict)  # paired differences


@dataclass
class Evaluation:
    views: dict[str, ViewResult]
    training_seconds: dict[str, float]


def evaluate(
    task: Task,
    model_names: Sequence[str],
    part: int,
    seeds: Sequence[int],
    listed: Ints,
    inspect: Callable[[str, Model], None] = lambda model_name, model: None,
    only_views: Sequence[str] = (),
) -> Evaluation:
    """A label's value is its mean over the seeds. `inspect` sees each trained model.

    `only_views` keeps the views whose names hold one of those texts.
    """
    specs = {name: parse_spec(name, task.models) for name in model_names if name != FALLBACK}
    labels = task.timeline.labels(part)
    if not len(labels):
        raise InvalidInput("this split leaves no event to evaluate on: it needs more data")
    wanted = _view_names(task, only_views)
    runs: dict[str, dict[str, list[View]]] = defaultdict(lambda: defaultdict(list))
    seconds: dict[str, list[float]] = defaultdict(list)

    def measure(model_name: str, network: Network | None) -> None:
        for name, view in _views(task, network, labels, listed, wanted).items():
            if len(view.labels):
                runs[name][model_name].append(view)
        if not runs:
            raise InvalidInput(f"no label is in any of these views: {'; '.join(wanted)}")

    for model_name, spec in specs.items():
        for seed in seeds if spec.config.epochs else seeds[:1]:
            say(f"Evaluating {model_name}" + (f", seed {seed}" if spec.config.epochs else ""))
            started = time.monotonic()
            model = train(task, spec, seed)
            seconds[model_name].append(time.monotonic() - started)
            measure(model_name, TorchNetwork(model, best_device()))
            inspect(model_name, model)
    if FALLBACK in model_names:
        say("Evaluating the fallback")
        measure(FALLBACK, None)
    return Evaluation(
        {name: _summarise(task, by_model) for name, by_model in runs.items()},
        {model_name: round(float(np.mean(taken)), 1) for model_name, taken in seconds.items()},
    )


def rivals_of(task: Task) -> tuple[str, ...]:
    return *task.baselines, FALLBACK


def _view_names(task: Task, texts: Sequence[str]) -> list[str]:
    no_labels = np.zeros(0, np.int64)
    names = list(task.views(None, no_labels, no_labels))
    for text in texts:
        if not any(text in name for name in names):
            raise InvalidInput(f"no view's name holds {text!r}. They are: {'; '.join(names)}")
    return [name for name in names if not texts or any(text in name for text in texts)]


def _views(
    task: Task, network: Network | None, labels: Ints, listed: Ints, wanted: Sequence[str]
) -> dict[str, View]:
    if isinstance(task, RecommendTask):
        return task.views(network, labels, listed, wanted)
    views = task.views(network, labels, listed)  # these all come from one pass
    return {name: views[name] for name in wanted}


def _summarise(task: Task, by_model: dict[str, list[View]]) -> ViewResult:
    users = task.timeline.users[next(iter(by_model.values()))[0].labels]
    values = {model_name: _values(views) for model_name, views in by_model.items()}
    result = ViewResult(
        len(users),
        len(np.unique(users)),
        {
            model_name: {name: estimate(v, users) for name, v in each.items()}
            for model_name, each in values.items()
        },
    )
    if baselines := [model_name for model_name in values if model_name in rivals_of(task)]:
        best = result.best_baseline = max(
            baselines, key=lambda model_name: values[model_name]["mrr@10"].mean()
        )
        result.over_best_baseline = {
            model_name: {name: estimate(v - values[best][name], users) for name, v in each.items()}
            for model_name, each in values.items()
            if model_name not in baselines
        }
    return result


def _values(views: list[View]) -> dict[str, Floats]:
    values = {
        name: np.mean([metric(v.ranks) for v in views], 0) for name, metric in METRICS.items()
    }
    return values | {name: np.mean([v.extras[name] for v in views], 0) for name in views[0].extras}
