"""Tells the feature service what only the archive knows about events that were erased or moved.

A window has only a user's recent events. So by itself the service may leave a user in the count
of a place that they visited long ago, or take them out of one where an older visit remains.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from wherenext.common import clock
from wherenext.common.arrays import is_among_first
from wherenext.domain.distinct_users import TIMES
from wherenext.domain.event_deletions import by_subject, is_deleted_by_id
from wherenext.domain.kinds import KIND_OF_CODE, Topic
from wherenext.storage.archive import Archive
from wherenext.storage.archive_tables import DELETION, IS_DELETION, SCHEMAS, as_event
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.v1.records_pb2 import Erasure

_SUBJECT = ["user_hash", "kind", "subject"]
_KEPT_PER_KEY = 48  # all that a place can need; a phrase may have any number of spellings
_BYTES_PER_ERASURE = 100_000


class FollowUp:
    def __init__(self, archive: Archive, cutoffs: ErasureCutoffs) -> None:
        self._cutoffs = cutoffs
        deleted = self._kept = SCHEMAS[Topic.EVENTS].empty_table()
        changed = _subjects(deleted)
        self.has_changes = False
        for _, stored in archive.tables(Topic.EVENTS):
            table = cutoffs.reassigned(stored)
            is_deleted = cutoffs.deleted(table)
            is_moved = compute.not_equal(table["user_hash"], stored["user_hash"]).to_numpy()
            if (is_changed := cutoffs.covers(table) | is_deleted | is_moved).any():
                self.has_changes, is_event = True, table["kind"].to_numpy() < DELETION
                left, joined = (
                    stored.filter(is_changed & is_event),
                    table.filter(is_moved & is_event),
                )
                changed = _subjects(changed, left, joined)
                deleted = pa.concat_tables([deleted, table.filter(is_deleted)])
        self._changed = changed  # the subjects whose counts each user must leave or join
        self.deleted = _with_items(deleted)  # the events that DeleteEvents took

        users = compute.unique(changed["user_hash"])
        self.departed = set(users.to_pylist())  # those who have no event left
        items = _with_items(changed)
        for _, stored in archive.tables(Topic.EVENTS) if len(users) else ():
            table = cutoffs.applied(stored).filter(
                compute.field("user_hash").isin(users) & ~IS_DELETION
            )
            self.departed.difference_update(compute.unique(table["user_hash"]).to_pylist())
            table = _with_items(table).join(items, ["user_hash", "item"], join_type="left semi")
            self._kept = _first_and_latest(
                pa.concat_tables([self._kept, table.drop_columns("item")])
            )

    def erasures(self) -> Iterator[Erasure]:
        """What concerns one key is never split, since they may be applied in any order."""
        for user, by_key in self._by_key().items():
            through = self._cutoffs.of(user)
            start = Erasure(
                user_hash=user, through_time=clock.timestamp(through) if through else None
            )
            packed = start.SerializeToString()
            for part in by_key.values():
                if len(packed) > _BYTES_PER_ERASURE:
                    yield Erasure.FromString(packed)
                    packed = start.SerializeToString()
                # Verified events sort last, and one of those is enough to count for a phrase.
                part.kept.sort(key=lambda event: event.subject)
                del part.kept[:-_KEPT_PER_KEY]
                packed += part.SerializeToString()
            yield Erasure.FromString(packed)

    def _by_key(self) -> dict[bytes, dict[bytes, Erasure]]:
        parts: dict[bytes, dict[bytes, Erasure]] = defaultdict(dict)

        def keys(code: int, subject: str) -> list[bytes]:
            return list(KIND_OF_CODE[code].subject.counted_under(subject))

        for user, code, subject in _rows(self._changed, _SUBJECT):
            parts[user] |= {key: Erasure(crowd_keys=[key]) for key in keys(code, subject)}
        for user, code, subject, time in self._may_linger():
            selector = by_subject(KIND_OF_CODE[code].subject, subject, time)
            part = parts[user][keys(code, subject)[-1]]
            part.deletions.add(user_hash=user, kind=code, selectors=[selector])
        for row in self._kept.to_pylist():
            by_key = parts[row.pop("user_hash")]
            for key in by_key.keys() & keys(row["kind"], row["subject"]):
                by_key[key].kept.add(**row)
        return parts

    def _may_linger(self) -> Iterator[tuple[bytes, int, str, int]]:
        """Deleted events that a window may still remember, because it has forgotten an old event's
        id, or because the deletion is no longer among its latest."""
        seen = set()
        for row in self.deleted.sort_by([("time", "descending")]).to_pylist():
            user, code, subject = pair = row["user_hash"], row["kind"], row["subject"]
            deletions = self._cutoffs.event_deletions[KIND_OF_CODE[code]][user]
            if pair not in seen or is_deleted_by_id(deletions, as_event(row)):
                yield user, code, subject, row["time"]
            seen.add(pair)


def _rows(table: pa.Table, columns: list[str]) -> Iterator[Any]:
    return zip(*(table[name].to_pylist() for name in columns), strict=True)


def _subjects(*tables: pa.Table) -> pa.Table:
    rows = pa.concat_tables(table.select(_SUBJECT) for table in tables)
    return rows.group_by(_SUBJECT).aggregate([])


def _with_items(events: pa.Table) -> pa.Table:
    """Adds the place's id or the folded text, whatever the kind, the marks and the spelling."""
    distinct = events.group_by(["kind", "subject"]).aggregate([])
    items = [KIND_OF_CODE[c].subject.item_id(s) for c, s in _rows(distinct, ["kind", "subject"])]
    return events.join(
        distinct.append_column("item", pa.array(items, pa.string())), ["kind", "subject"]
    )


def _first_and_latest(events: pa.Table) -> pa.Table:
    """For each user and subject, the events whose times a place's count keeps."""
    events = events.group_by(events.column_names).aggregate([]).select(events.column_names)
    events = events.sort_by([(name, "descending") for name in (*_SUBJECT, "time")])
    is_last = np.ones(len(events), bool)
    is_last[:-1] = np.any([compute.not_equal(events[n][:-1], events[n][1:]) for n in _SUBJECT], 0)
    return events.filter(is_last | is_among_first(is_last.cumsum() - is_last, TIMES - 1))
