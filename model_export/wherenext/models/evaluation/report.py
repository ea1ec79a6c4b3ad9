"""An evaluation as one HTML page, with its plots inline."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import torch
from jinja2 import Environment
from matplotlib.figure import Figure

from wherenext.common.arrays import Floats
from wherenext.models.evaluation.evaluate import Evaluation, ViewResult, rivals_of
from wherenext.models.evaluation.verdict import Verdict
from wherenext.models.networks.base import Model, TorchNetwork, tensors
from wherenext.models.recommend.caran import Caran
from wherenext.models.recommend.caran_paper import CaranPaper
from wherenext.models.training.task import Task

_SWEPT = ("width", "negatives")
_MODEL_COLOUR, _BASELINE_COLOUR = "#2563eb", "#9ca3af"


class AttentionMap(NamedTuple):
    weights: Floats  # (queries, visits), newest visit first
    visits: list[str]


def attention_map(task: Task, model: Model, part: int) -> AttentionMap | None:
    """For one label of the user with the longest past. Visits are named by category alone."""
    if not isinstance(model, Caran | CaranPaper):
        return None
    timeline = task.timeline
    labels = timeline.labels(part)
    label = labels[timeline.earlier[labels].argmax()]
    _, context, choices = task.sample(TorchNetwork(model.cpu(), "cpu"), np.array([label]))
    with torch.no_grad():
        weights = model.attention(tensors(context), tensors(choices))[0].numpy()
    places = [timeline.catalogue.places[row] for row in context.own_row[0, context.visit_slot[0]]]
    slots = context.visit_slot[0]
    return AttentionMap(
        weights, [f"{p.category or 'place'} #{s + 1}" for p, s in zip(places, slots, strict=True)]
    )


def render(
    title: str,
    evaluation: Evaluation,
    verdict: Verdict | None,
    task: Task,
    maps: Mapping[str, AttentionMap],
) -> str:
    first, baselines = next(iter(evaluation.views.values())), rivals_of(task)
    template = (
        files("wherenext.models.evaluation").joinpath("report.html").read_text(encoding="utf-8")
    )
    return (
        Environment(autoescape=True)
        .from_string(template)
        .render(
            title=title,
            verdict=verdict,
            is_recommend=task.name == "recommend",
            views=evaluation.views,
            bars={name: _png(_bars(view, baselines)) for name, view in evaluation.views.items()},
            sweeps={name: _png(_sweep(name, points)) for name, points in _sweeps(first).items()},
            maps={model_name: _png(_heat(attention)) for model_name, attention in maps.items()},
        )
    )


def _bars(view: ViewResult, baselines: tuple[str, ...]) -> Figure:
    figure = Figure((9, 0.9 + 0.3 * len(view.models)), layout="constrained")
    colours = [
        _BASELINE_COLOUR if model_name in baselines else _MODEL_COLOUR for model_name in view.models
    ]
    for axes, metric in zip(
        figure.subplots(1, 2, sharey=True), ("recall@10", "mrr@10"), strict=True
    ):
        shown = [figures[metric] for figures in view.models.values()]
        errors = np.maximum([[e.mean - e.low for e in shown], [e.high - e.mean for e in shown]], 0)
        axes.barh(list(view.models), [e.mean for e in shown], xerr=errors, color=colours)
        axes.set_xlabel(metric)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].invert_yaxis()
    return figure


def _sweeps(view: ViewResult) -> dict[str, dict[int, float]]:
    sweeps: dict[str, dict[int, float]] = defaultdict(dict)
    for model_name, figures in view.models.items():
        start, _, value = model_name.rpartition("=")
        if start.endswith(_SWEPT) and value.isdigit():
            sweeps[start][int(value)] = figures["recall@5"].mean
    return {name: points for name, points in sweeps.items() if len(points) > 1}


def _sweep(name: str, points: dict[int, float]) -> Figure:
    figure = Figure((5, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*sorted(points.items()), strict=True), "o-", color=_MODEL_COLOUR)
    axes.set(xlabel=name, ylabel="recall@5")
    return figure


def _heat(attention: AttentionMap) -> Figure:
    figure = Figure((9, 1.2 + 0.12 * len(attention.visits)), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(
        axes.imshow(attention.weights.T, aspect="auto", cmap="Blues"), label="attention"
    )
    axes.set_yticks(range(len(attention.visits)), attention.visits, fontsize=6, parse_math=False)
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="head, or attending visit", ylabel="visit, newest first")
    return figure


def _png(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return base64.b64encode(image.getvalue()).decode()
