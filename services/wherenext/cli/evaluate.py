"""The evaluate command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import typer
from typer import Option

from wherenext.cli.options import Data, Json, Public, Timezone, print_json
from wherenext.cli.train import Models, require_torch
from wherenext.common.console import print_table
from wherenext.datasets.dataset import without_rare_places
from wherenext.datasets.folder import read_events, read_folder
from wherenext.datasets.readers.values import parse_time, zone_named
from wherenext.domain.interactions import INTERACTION_KINDS
from wherenext.domain.kinds import INTERACTIONS, KIND_OF_TASK
from wherenext.errors import InvalidInput
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import DEFAULT_MODELS

if TYPE_CHECKING:
    from wherenext.models.evaluation.evaluate import Evaluation
    from wherenext.models.evaluation.verdict import Verdict
    from wherenext.models.training.metrics import Estimate

app = typer.Typer()


@app.command()
def evaluate(
    data: Data,
    task: Annotated[
        Literal["recommend", "suggest"] | None,
        Option(help="Defaults to recommend, given check-ins or interactions."),
    ] = None,
    split: Literal["time", "last"] = "time",
    validation_from: Annotated[
        str | None, Option(help="A time. Defaults to 80% of the events.")
    ] = None,
    test_from: Annotated[str | None, Option(help="A time. Defaults to 90% of the events.")] = None,
    on: Annotated[Literal["test", "validation"], Option(help="Tune on validation.")] = "test",
    models: Models = None,
    baselines: Annotated[bool, Option(help="Add the baselines and the fallback.")] = True,
    ablations: Annotated[bool, Option("--ablations", help="Add each model's ablations.")] = False,
    sweeps: Annotated[bool, Option("--sweeps", help="Add each model's sweeps.")] = False,
    seeds: Annotated[int, Option(min=1, help="Report the mean of this many.")] = 1,
    min_visits: Annotated[int, Option(min=0, help="Drop places with fewer visits.")] = 0,
    labels: Annotated[Path | None, Option(help="A file of events to report apart.")] = None,
    views: Annotated[
        list[str] | None,
        Option("--view", help="Only the views whose names hold this text. May be repeated."),
    ] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report here.")] = None,
    timezone: Timezone = None,
    public: Public = False,
    as_json: Json = False,
) -> None:
    """Train on part of a data folder, and measure on the rest beside the baselines."""
    require_torch()
    from wherenext.models.data.timeline import TEST, VALIDATION, Split
    from wherenext.models.evaluation import evaluate as evaluation
    from wherenext.models.evaluation import report as page
    from wherenext.models.evaluation.verdict import verdict_of
    from wherenext.models.tasks import TASKS
    from wherenext.models.training.task import variants

    if split == "last" and (validation_from or test_from):
        raise InvalidInput("--validation-from and --test-from go with --split time")
    if report is not None:
        report.touch()  # fails now, not after the training
    zone = zone_named(timezone)
    dataset = read_folder(data, zone, public)
    if min_visits and dataset.interactions and not dataset.check_ins:
        raise InvalidInput("--min-visits counts check-ins: give it to `wherenext convert` instead")
    if min_visits:
        dataset = without_rare_places(dataset, min_visits)
    cuts = Split(
        split,
        validation_from=parse_time("--validation-from", validation_from, zone)
        if validation_from
        else None,
        test_from=parse_time("--test-from", test_from, zone) if test_from else None,
    )
    job = TASKS[task or ("recommend" if "recommend" in dataset.tasks() else "suggest")](
        dataset, cuts, Vocabulary({})
    )
    named = models or [DEFAULT_MODELS[job.name]]
    model_names = []
    for name in named:
        is_fallback = name == evaluation.FALLBACK
        model_names += [name] if is_fallback else variants(name, job.models, ablations, sweeps)
    part = TEST if on == "test" else VALIDATION
    listed = np.zeros(0, np.int64)
    target = job.timeline.target if job.name == "recommend" else "query"
    if labels:
        kind = INTERACTIONS if target in INTERACTION_KINDS else KIND_OF_TASK[job.name]
        listed = job.timeline.find(read_events(labels, kind, zone))
        if not np.isin(listed, job.timeline.labels(part)).any():
            raise InvalidInput(f"none of the events in {labels} is a label of the {on} part")
    maps = {}

    def keep_attention(model_name: str, model: Any) -> None:
        if report and model_name in named and (attention := page.attention_map(job, model, part)):
            maps[model_name] = attention

    model_names += evaluation.rivals_of(job) if baselines else ()
    result = evaluation.evaluate(
        job, model_names, part, range(seeds), listed, keep_attention, views or ()
    )
    verdict = verdict_of(result)
    title = f"{job.name} on {dataset.name}: {split} split, {on} part, {seeds} seed(s)"
    if target in INTERACTION_KINDS:
        title += f", with interactions of the kind {target} as visits"
    if report is not None:
        report.write_text(page.render(title, result, verdict, job, maps), encoding="utf-8")
    if as_json:
        about = {"task": job.name, "data": dataset.name, "split": split, "on": on, "seeds": seeds}
        about |= {"target": target, "verdict": verdict and asdict(verdict)}
        print_json(about | asdict(result))
    else:
        _print_evaluation(title, result)
        if verdict:
            _print_verdict(verdict)


def _print_evaluation(title: str, evaluation: "Evaluation") -> None:
    print(f"{title}. Ranges are 95% bootstrap intervals over users.\n")
    for name, view in evaluation.views.items():
        rows = [
            (model_name, *(f"{e.mean:.3f} ({e.low:.3f} to {e.high:.3f})" for e in figures.values()))
            for model_name, figures in view.models.items()
        ]
        rows += (
            (
                f"{model_name} minus {view.best_baseline}",
                *map(_signed, figures.values()),
            )
            for model_name, figures in view.over_best_baseline.items()
        )
        metrics = next(iter(view.models.values()))
        print_table(("Model", *metrics), rows, f"{name}: {view.labels:,} labels")


def _print_verdict(verdict: "Verdict") -> None:
    print_table(
        ("View", "MRR@10", "Best rival", "Lead", "Standing"),
        (
            (s.view, f"{s.score:.3f}", f"{s.rival_score:.3f} {s.rival}", _signed(s.lead), s.outcome)
            for s in verdict.standings
        ),
        f"{verdict.model} in each view",
    )
    print(verdict.headline, verdict.explanation)


def _signed(lead: "Estimate") -> str:
    return f"{lead.mean:+.3f} ({lead.low:+.3f} to {lead.high:+.3f})"
