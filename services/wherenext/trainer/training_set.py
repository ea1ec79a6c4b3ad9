"""The newest events of the archive, as a dataset. Needs no torch."""

import sys
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from wherenext.common.arrays import Ints, is_among_first
from wherenext.datasets.dataset import Dataset, EventsByUser, without_removed
from wherenext.domain.events import Event, in_order
from wherenext.domain.kinds import EVENT_KINDS, EventKind, Topic
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import File, Segment
from wherenext.storage.archive_tables import SCHEMAS
from wherenext.trainer.cutoffs import ErasureCutoffs

MAX_SHARE = 0.02  # of the events, for one user
MIN_CAP = 200  # events that a user keeps, however large a share they are


def read_training_set(archive: Archive, cutoffs: ErasureCutoffs, max_events: int) -> Dataset:
    """Up to `max_events` of each kind."""
    events: dict[str, Any] = {
        kind.name: _by_user(_newest_events(archive, cutoffs, kind, max_events))
        for kind in EVENT_KINDS
    }
    dataset = Dataset(
        "archive",
        places=archive.places(),
        weather=archive.weather(),
        hash_of=bytes.fromhex,
        **events,
    )
    return without_removed(dataset, cutoffs.removals)


def _newest_events(
    archive: Archive, cutoffs: ErasureCutoffs, kind: EventKind, limit: int
) -> pa.Table:
    """Trims as it reads, so that memory follows the budget and not the archive."""
    kept, since = SCHEMAS[Topic.EVENTS].empty_table(), 0

    def may_be_newer(file: File) -> bool:
        return not isinstance(file, Segment) or file.last >= since

    for _, table in archive.tables(Topic.EVENTS, is_wanted=may_be_newer):
        table = table.filter(
            (compute.field("kind") == kind.code) & (compute.field("time") >= since)
        )
        kept = pa.concat_tables([kept, cutoffs.applied(table)])
        if len(kept) > 1.5 * limit:
            kept = _capped(kept, max(int(MAX_SHARE * limit), MIN_CAP))[:limit]
            since = kept["time"][-1].as_py() if len(kept) == limit else 0
    counts = compute.value_counts(kept["user_hash"]).field("counts").to_numpy()
    return _capped(kept, _cap(counts, limit))[:limit]


def _cap(counts: Ints, limit: int) -> int:
    """The most events that one user may keep. A flood must not raise the total that sets it."""
    cap = int(MAX_SHARE * limit)
    while (lower := int(MAX_SHARE * np.minimum(counts, cap).sum())) < cap and cap > MIN_CAP:
        cap = lower
    return max(cap, MIN_CAP)


def _capped(table: pa.Table, cap: int) -> pa.Table:
    """Each user's newest `cap` events, newest first."""
    table = table.sort_by([("time", "descending")])
    users = compute.index_in(table["user_hash"], compute.unique(table["user_hash"])).to_numpy()
    return table.filter(is_among_first(users, cap))


def _by_user(table: pa.Table) -> EventsByUser:
    by_user: dict[bytes, list[Event]] = defaultdict(list)
    for rows in table.to_batches(100_000):
        columns = (rows[name].to_pylist() for name in ("user_hash", *Event._fields))
        for user, time, subject, *rest in zip(*columns, strict=True):
            by_user[user].append(Event(time, sys.intern(subject), *rest))  # one copy of each
    return {user.hex(): in_order(by_user.pop(user))[::-1] for user in sorted(by_user)}
