"""Whether enough has arrived since the last candidate to train another. Needs no torch."""

import math
from collections.abc import Iterable

from wherenext.common import clock
from wherenext.datasets.dataset import Dataset, EventsByUser, count_events
from wherenext.domain.kinds import TaskName
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.trainer.held_out import Minimum
from wherenext.trainer.mixed_events import predicted_events


def progress(by_user: EventsByUser, settings: Settings) -> dict[str, int]:
    """What a decision notes of its events, for `is_due` to compare with."""
    return {
        "events": count_events(by_user),
        # No one user's history is enough to make training due.
        "capped_events": _capped(map(len, by_user.values()), math.ceil(settings.gate_labels / 2)),
        "newest_event_micros": max((es[-1].time for es in by_user.values() if es), default=0),
    }


def is_due(task: TaskName, dataset: Dataset, models: ModelStore, settings: Settings) -> bool:
    """While one task has no model, runs are frequent; that must not retrain the other each time."""
    tries = [d for d in models.decisions(task) if d.action in ("won", "held back")]
    if not tries:
        return True
    least = Minimum(settings.gate_labels, settings.gate_users)
    last, by_user = tries[-1].figures, predicted_events(task, dataset, least)
    later = _capped(
        (sum(e.time > last["newest_event_micros"] for e in events) for events in by_user.values()),
        math.ceil(2 * settings.gate_labels / settings.gate_users),  # as in the promotion check
    )
    # A backfill adds only older events.
    added = progress(by_user, settings)["capped_events"] - last.get("capped_events", last["events"])
    has_rested = clock.now() - tries[-1].time_micros >= settings.train_every_hours * clock.HOUR / 2
    has_enough = max(later, added) >= settings.gate_labels
    return has_enough and (has_rested or not models.deployment(task).live)


def _capped(counts: Iterable[int], cap: int) -> int:
    return sum(min(count, cap) for count in counts)
