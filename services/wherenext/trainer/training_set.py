"""The newest events of the archive, as a dataset. Needs no torch."""

from collections import defaultdict
from typing import Any

import numpy as np
from pyarrow import compute

from wherenext.datasets.dataset import Dataset, EventsByUser
from wherenext.domain import unverified
from wherenext.domain.kinds import EVENT_KINDS, EventKind, Topic
from wherenext.domain.window import Event, in_order
from wherenext.storage.archive import Archive, Part
from wherenext.trainer.erasure import ErasureCutoffs


def read_training_set(archive: Archive, cutoffs: ErasureCutoffs, max_events: int) -> Dataset:
    """Up to `max_events` of each kind."""
    parts = archive.parts(Topic.EVENTS)
    events: dict[str, Any] = {
        kind.name: _newest_events(archive, parts, cutoffs, kind, max_events) for kind in EVENT_KINDS
    }
    return Dataset(
        "archive",
        places=archive.places(),
        weather=archive.weather(),
        hash_of=bytes.fromhex,
        **events,
    )


def _newest_events(
    archive: Archive, parts: list[Part], cutoffs: ErasureCutoffs, kind: EventKind, limit: int
) -> EventsByUser:
    of_kind = compute.field("kind") == kind.code
    # One pass over the times alone, so that memory follows the budget and not the archive.
    newest, latest_of = np.zeros(0, np.int64), {}
    for part in parts:
        times = archive.read(part, ["time", "kind"]).filter(of_kind)["time"].to_numpy()
        latest_of[part] = times.max(initial=0)
        newest = np.concatenate([newest, times])
        if len(newest) > 2 * limit:
            newest = np.partition(newest, -limit)[-limit:]
    if not len(newest):
        return {}
    since = np.sort(newest)[-limit:][0]

    by_user: dict[bytes, list[Event]] = defaultdict(list)
    subjects: dict[str, str] = {}  # one copy of each
    for part in parts:
        if latest_of[part] >= since:
            table = archive.read(part).filter(of_kind & (compute.field("time") >= since))
            table = table.filter(~cutoffs.covers(table))
            columns = (table[name].to_pylist() for name in ("user_hash", *Event._fields))
            for user, time, subject, event_id, location, clock_skew in zip(*columns, strict=True):
                subject = subjects.setdefault(subject, unverified.place_id_of(subject))
                by_user[user].append(Event(time, subject, event_id, location, clock_skew))
    return {user.hex(): in_order(by_user.pop(user))[::-1] for user in sorted(by_user)}
