"""Which rows of the archive must go, because they were deleted or have expired, or change hands."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

from wherenext.common.arrays import Bools, Ints
from wherenext.domain.cutoff import NO_CUTOFF, Cutoff, owner
from wherenext.domain.event_deletions import is_deleted
from wherenext.domain.events import Event
from wherenext.domain.kinds import Topic
from wherenext.domain.validation import CLOCK_TOLERANCE
from wherenext.storage.archive import Archive
from wherenext.storage.batch import DecodedBatch


class ErasureCutoffs:
    """`Window.drops`, `cutoff.owner` and `places.is_erased_by`, for whole tables."""

    def __init__(self, removals: DecodedBatch, expired_through: int) -> None:
        self.removals, self.expired_through = removals, expired_through
        self._users = pa.array(removals.deletions, pa.binary(16))
        # The last entry stands for everyone else.
        cutoffs = [*removals.deletions.values(), NO_CUTOFF]
        self._deletions, self._dates = np.array([cutoff[:2] for cutoff in cutoffs]).T
        self._last_merges = np.array([max((m.time for m in c.merges), default=0) for c in cutoffs])
        self._places = pa.array(removals.place_deletions, pa.string())
        self._place_deletions = np.array([*removals.place_deletions.values(), 0])
        self.event_deletions = {
            kind: {user: removals.news(kind, user).deletions for user in users}
            for kind, users in removals.event_deletions.items()
            if users
        }
        # For each kind: the users who have deleted events, and when each last did.
        self._deleters = {
            kind: (
                pa.array(users, pa.binary(16)),
                np.array([max(each.values()) for each in users.values()]),
            )
            for kind, users in self.event_deletions.items()
        }

    def of(self, user: bytes) -> int:
        return max(self.removals.deletions.get(user, NO_CUTOFF).deletion, self.expired_through)

    def applied(self, events: pa.Table) -> pa.Table:
        """What is left of the events, each under the user whose it is by now."""
        events = self.reassigned(events)
        return events.filter(~(self.covers(events) | self.deleted(events)))

    def reassigned(self, events: pa.Table) -> pa.Table:
        """The same table, if no merge concerns it."""
        known_since = _known_since(events)
        is_merged = known_since <= self._last_merges[_index(events["user_hash"], self._users)]
        if not is_merged.any():
            return events
        users = events["user_hash"].combine_chunks()
        merged = zip(
            users.filter(is_merged).to_pylist(), known_since[is_merged].tolist(), strict=True
        )
        owners = pa.array([owner(self.removals.deletions, *each) for each in merged], users.type)
        return events.set_column(
            0, "user_hash", compute.replace_with_mask(users, is_merged, owners)
        )

    def covers(self, table: pa.Table) -> Bools:
        """By their dates: served lists, or events that have been reassigned."""
        found = _index(table["user_hash"], self._users)
        limits = np.maximum(self._deletions[found], self.expired_through)
        is_dated_before = table["time"].to_numpy() <= self._dates[found]
        covered: Bools = is_dated_before | (_known_since(table) <= limits)
        return covered

    def deleted(self, events: pa.Table) -> Bools:
        """By DeleteEvents. They must have been reassigned."""
        deleted = np.zeros(len(events), bool)
        for kind, (users, latest) in self._deleters.items():
            found, by_user = _index(events["user_hash"], users), self.event_deletions[kind]
            asked = (events["kind"].to_numpy() == kind.code) & (found >= 0)
            asked &= events["time"].to_numpy() <= latest[found] + CLOCK_TOLERANCE
            columns = (
                events[name].filter(asked).to_pylist() for name in ("user_hash", *Event._fields)
            )
            deleted[asked] = [
                is_deleted(by_user[user], kind.subject, Event._make(fields))
                for user, *fields in zip(*columns, strict=True)
            ]
        return deleted

    def covers_places(self, table: pa.Table) -> Bools:
        deletions = self._place_deletions[_index(table["place_id"], self._places)]
        is_old = table["undated"].to_numpy() | (table["time"].to_numpy() <= deletions)
        covered: Bools = is_old & (deletions > 0)
        return covered

    def dropped_ahead(self, archive: Archive) -> dict[bytes, Cutoff]:
        """The users whose deletion dropped an event dated after all that their cutoff knows of."""
        ahead = DecodedBatch()
        columns = "user_hash", "time", "clock_skew"
        for _, stored in archive.tables(Topic.EVENTS, columns) if len(self._users) else ():
            table = self.reassigned(stored)
            found, times = _index(table["user_hash"], self._users), table["time"].to_numpy()
            is_dropped = _known_since(table) <= self._deletions[found]
            is_ahead = times > np.maximum(self._deletions, self._dates)[found]
            for row in table.filter(is_dropped & is_ahead).to_pylist():
                ahead.add_deletion(row["user_hash"], Cutoff(dropped_through=row["time"]))
        return ahead.deletions


def _known_since(table: pa.Table) -> Ints:
    skew = table["clock_skew"].to_numpy() if "clock_skew" in table.column_names else 0
    times: Ints = table["time"].to_numpy() - skew
    return times


def _index(column: pa.ChunkedArray, values: pa.Array) -> Ints:
    found: Ints = compute.index_in(column, values).fill_null(-1).to_numpy()
    return found
