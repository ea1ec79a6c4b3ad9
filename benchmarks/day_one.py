"""How well the fallbacks predict, with all of a data folder's events and with a few hundred."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from wherenext.common.console import print_table
from wherenext.datasets.folder import read_folder
from wherenext.domain.kinds import KIND_OF_TASK
from wherenext.models.data.timeline import TEST, Split
from wherenext.models.recommend.task import RecommendTask
from wherenext.models.suggest.task import SuggestTask
from wherenext.models.training.metrics import DEPTH, mean_reciprocal_rank
from wherenext.ranking.vocabulary import Vocabulary

_DRAWS, _FEW, _FEW_EACH = 20, 400, 10


def main(data: Path, public: bool = False):
    dataset, rows = read_folder(data, None, public), []
    for task in (RecommendTask, SuggestTask):
        if task.name in dataset.tasks():
            few = (_few_events(dataset, KIND_OF_TASK[task.name], seed) for seed in range(_DRAWS))
            rows.append((task.name, "all", *_figures(task, [dataset], Split())))
            rows.append((task.name, str(_FEW), *_figures(task, few, Split(shares=(0.6, 0.6)))))
    columns = "Task", "Events", "Labels", "MRR@10", "Recall@10", "Of first-ever ones"
    print_table(columns, rows, f"The fallbacks on {dataset.name}")


def _few_events(dataset, kind, seed):
    """Every place, and the first events of some users in the test part: the newest tenth."""
    by_user, kept = dataset.events(kind), {}
    start = np.quantile([event.time for events in by_user.values() for event in events], 0.9)
    for user in np.random.default_rng(seed).permutation(list(by_user)).tolist():
        events = [event for event in by_user[user] if event.time >= start][:_FEW_EACH]
        if events and sum(map(len, kept.values())) < _FEW:
            kept[user] = events
    return replace(dataset, **{"check_ins": {}, "queries": {}, kind.name: kept})


def _figures(task_type, datasets, split):
    ranks, is_first = [], []
    for dataset in datasets:
        task = task_type(dataset, split, Vocabulary({}))
        labels = task.timeline.labels(TEST)
        ranks.append(task.served_ranks(None, labels))
        is_first.append(task.timeline.first_ever[labels])
    ranks, is_first = np.concatenate(ranks), np.concatenate(is_first)
    shares = mean_reciprocal_rank(ranks), np.mean(ranks <= DEPTH), np.mean(ranks[is_first] <= DEPTH)
    return f"{len(ranks):,}", *(f"{share:.3f}" for share in shares)


if __name__ == "__main__":
    typer.run(main)
