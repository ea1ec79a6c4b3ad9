"""The newest events of the archive, as a dataset. Needs no torch."""

from collections import defaultdict

import numpy as np
from pyarrow import compute

from wherenext.datasets.dataset import Dataset, EventsByUser
from wherenext.domain import unverified
from wherenext.domain.window import Event, in_order
from wherenext.storage.archive import EVENT_COLUMNS, Archive, Part
from wherenext.storage.log import Topic
from wherenext.trainer.erasure import ErasureCutoffs


def read_training_set(archive: Archive, cutoffs: ErasureCutoffs, max_events: int) -> Dataset:
    """Up to `most_events` check-ins, and as many queries."""
    parts = archive.parts(Topic.EVENTS)
    check_ins, queries = (
        _histories(archive, parts, cutoffs, is_query, max_events) for is_query in (False, True)
    )
    return Dataset(
        "archive", check_ins, queries, archive.places(), archive.weather(), bytes.fromhex
    )


def _histories(
    archive: Archive, parts: list[Part], cutoffs: ErasureCutoffs, is_query: bool, most: int
) -> EventsByUser:
    of_kind = compute.field("is_query") == is_query
    # One pass over the times alone, so that memory follows the budget and not the archive.
    newest, latest_of = np.zeros(0, np.int64), {}
    for part in parts:
        times = archive.read(part, ["time", "is_query"]).filter(of_kind)["time"].to_numpy()
        latest_of[part] = times.max(initial=0)
        newest = np.concatenate([newest, times])
        if len(newest) > 2 * most:
            newest = np.partition(newest, -most)[-most:]
    if not len(newest):
        return {}
    since = np.sort(newest)[-most:][0]

    by_user: dict[bytes, list[Event]] = defaultdict(list)
    subjects: dict[str, str] = {}  # one copy of each
    for part in parts:
        if latest_of[part] >= since:
            table = archive.read(part).filter(of_kind & (compute.field("time") >= since))
            table = table.filter(~cutoffs.covers(table))
            columns = (table[name].to_pylist() for name in ("user_hash", *EVENT_COLUMNS))
            for user, time, subject, event_id, detail, lead in zip(*columns, strict=True):
                subject = subjects.setdefault(subject, unverified.place_id_of(subject))
                by_user[user].append(Event(time, subject, event_id, detail, lead))
    return {user.hex(): in_order(by_user.pop(user))[::-1] for user in sorted(by_user)}
