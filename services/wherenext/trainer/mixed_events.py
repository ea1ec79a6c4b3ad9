"""Extends the held-out split to check-ins and interactions together. Needs no torch.

One kind is predicted, and the others are inputs and further examples. Which kind that is goes by
their counts, so one user's flood must be taken out of every kind before it is chosen.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from wherenext.datasets.dataset import Dataset, EventsByUser, events_by_user
from wherenext.domain.interactions import kind_and_place
from wherenext.domain.kinds import KIND_OF_TASK, TaskName
from wherenext.models.data.targets import CHECK_IN, target_events, target_kind
from wherenext.models.data.timeline import Split
from wherenext.trainer.held_out import Minimum, NotEnough, hold_out, without_excess


def predicted_events(task: TaskName, dataset: Dataset, least: Minimum) -> EventsByUser:
    if not _is_mixed(task, dataset):
        return dataset.events(KIND_OF_TASK[task])
    return target_events(_without_floods(dataset, least))


def divide(
    task: TaskName, dataset: Dataset, seen_through: int, least: Minimum
) -> tuple[Dataset, Split]:
    """`hold_out`, for a whole dataset."""
    if not _is_mixed(task, dataset):
        kind = KIND_OF_TASK[task]
        kept, split = hold_out(dataset.events(kind), seen_through, least)
        changes: dict[str, Any] = {kind.name: kept}
        return replace(dataset, **changes), split

    dataset = _without_floods(dataset, least)
    while True:  # what is trimmed can change the target, which the timeline will choose again
        target, kinds = target_kind(dataset), _by_kind(dataset)
        try:
            kept, split = hold_out(kinds.pop(target), seen_through, least, _first_times(dataset))
        except NotEnough as error:
            raise NotEnough(f"{error} (labels are of the kind {target})") from None
        others = {kind: without_excess(each, split, least) for kind, each in kinds.items()}
        dataset = _with_kinds(dataset, others | {target: kept})
        if target_kind(dataset) == target:
            return dataset, split


def _is_mixed(task: TaskName, dataset: Dataset) -> bool:
    return task == "recommend" and bool(dataset.interactions)


def _without_floods(dataset: Dataset, least: Minimum) -> Dataset:
    whole = Split(shares=(1, 1))
    kinds = {kind: without_excess(each, whole, least) for kind, each in _by_kind(dataset).items()}
    return _with_kinds(dataset, kinds)


def _by_kind(dataset: Dataset) -> dict[str, EventsByUser]:
    kinds: dict[str, EventsByUser] = defaultdict(dict, {CHECK_IN: dataset.check_ins})
    for user, events in dataset.interactions.items():
        for event in events:
            kinds[kind_and_place(event.subject)[0]].setdefault(user, []).append(event)
    return kinds


def _with_kinds(dataset: Dataset, kinds: dict[str, EventsByUser]) -> Dataset:
    interactions = (
        (user, event)
        for kind, by_user in kinds.items()
        for user, events in (by_user.items() if kind != CHECK_IN else ())
        for event in events
    )
    return replace(dataset, check_ins=kinds[CHECK_IN], interactions=events_by_user(interactions))


def _first_times(dataset: Dataset) -> dict[str, int]:
    firsts: dict[str, int] = {}
    for user, events in (*dataset.check_ins.items(), *dataset.interactions.items()):
        if events:
            firsts[user] = min(events[0].time, firsts.get(user, events[0].time))
    return firsts
