"""A simulation of an app with few check-ins: four in five become requests for directions.

Real requests come before a visit, and some lead to none. These are the visits themselves.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from wherenext.common.console import print_table
from wherenext.datasets.folder import read_folder
from wherenext.datasets.readers.values import parse_time, zone_named
from wherenext.domain.interactions import DIRECTIONS, subject_of
from wherenext.models.data.timeline import TEST, Split
from wherenext.models.networks.base import TorchNetwork
from wherenext.models.recommend.task import RecommendTask
from wherenext.models.training.loop import best_device
from wherenext.models.training.metrics import mean_reciprocal_rank
from wherenext.models.training.pipeline import train
from wherenext.models.training.task import parse_spec
from wherenext.ranking.vocabulary import Vocabulary


def with_directions(dataset, share=0.8):
    """Turns that share of the check-ins, drawn at random, into requests for directions."""
    chance, check_ins, interactions = np.random.default_rng(0), {}, {}
    for user, events in dataset.check_ins.items():
        for event, is_turned in zip(events, chance.random(len(events)) < share, strict=True):
            if is_turned:
                turned = event._replace(subject=subject_of(DIRECTIONS, event.subject))
                interactions.setdefault(user, []).append(turned)
            else:
                check_ins.setdefault(user, []).append(event)
    return replace(dataset, check_ins=check_ins, interactions=interactions)


def main(data: Path, validation_from: str, test_from: str, model: str = "caran", seeds: int = 1):
    whole = read_folder(data, None, False)
    turned = with_directions(whole)
    conditions = {
        "four in five dropped": replace(turned, interactions={}),
        "four in five as directions": turned,
        "every check-in": whole,
    }
    cuts = (parse_time("a cut", time, zone_named(None)) for time in (validation_from, test_from))
    split, scored, figures = Split("time", Split.shares, *cuts), {}, {}
    for name, dataset in conditions.items():
        task = RecommendTask(dataset, split, Vocabulary({}))
        scored = scored or _events_of(task.timeline, task.timeline.labels(TEST))
        labels = task.timeline.find(scored)
        figures[name] = np.mean([_mrrs(task, model, labels, seed) for seed in range(seeds)], 0)

    dropped, directions, every = figures.values()
    rows = [(name, *(f"{mrr:.3f}" for mrr in mrrs)) for name, mrrs in figures.items()]
    shares = (directions - dropped) / (every - dropped)
    rows.append(("share of the loss recovered", *(f"{share:.0%}" for share in shares)))
    title = f"MRR@10 on {whole.name}, of the same {len(labels):,} check-ins, with {seeds} seed(s)"
    print_table(("Trained and asked with", "Time given", "Time withheld"), rows, title)


def _events_of(timeline, labels):
    by_user = {}
    for label in labels.tolist():
        user = timeline.user_ids[timeline.users[label]]
        by_user.setdefault(user, []).append(timeline.events[label])
    return by_user


def _mrrs(task, model, labels, seed):
    network = TorchNetwork(train(task, parse_spec(model, task.models), seed), best_device())
    return [mean_reciprocal_rank(task.ranks(network, labels, timed)) for timed in (True, False)]


if __name__ == "__main__":
    typer.run(main)
