"""Which rows of the archive must go: those of deleted users and places, and expired ones."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

from wherenext.common.arrays import Bools, Ints
from wherenext.domain.cutoff import NO_CUTOFF, Cutoff
from wherenext.domain.kinds import Topic
from wherenext.storage.archive import Archive
from wherenext.storage.batch import DecodedBatch

EVENT_COLUMNS = ("user_hash", "time", "clock_skew")  # what `covers` reads


class ErasureCutoffs:
    """`Cutoff.drops` and `places.is_erased_by`, for whole tables."""

    def __init__(self, removals: DecodedBatch, expired_through: int) -> None:
        self.removals, self.expired_through = removals, expired_through
        self._users = pa.array(removals.deletions, pa.binary(16))
        # The last entry stands for everyone else.
        self._deletions, self._dates = np.array(
            [each[:2] for each in (*removals.deletions.values(), NO_CUTOFF)]
        ).T
        self._places = pa.array(removals.place_deletions, pa.string())
        self._place_deletions = np.array([*removals.place_deletions.values(), 0])

    def of(self, user: bytes) -> int:
        return max(self.removals.deletions.get(user, NO_CUTOFF).deletion, self.expired_through)

    def covers(self, table: pa.Table) -> Bools:
        """Of events or served lists."""
        found, times = _index(table["user_hash"], self._users), table["time"].to_numpy()
        skew = table["clock_skew"].to_numpy() if "clock_skew" in table.column_names else 0
        limits = np.maximum(self._deletions[found], self.expired_through)
        covered: Bools = (times - skew <= limits) | (times <= self._dates[found])
        return covered

    def covers_places(self, table: pa.Table) -> Bools:
        deletions = self._place_deletions[_index(table["place_id"], self._places)]
        is_old = table["undated"].to_numpy() | (table["time"].to_numpy() <= deletions)
        covered: Bools = is_old & (deletions > 0)
        return covered

    def dropped_ahead(self, archive: Archive) -> dict[bytes, Cutoff]:
        """The users whose deletion dropped an event dated after all that their cutoff knows of."""
        ahead = DecodedBatch()
        for _, table in archive.tables(Topic.EVENTS, EVENT_COLUMNS) if len(self._users) else ():
            found, times = _index(table["user_hash"], self._users), table["time"].to_numpy()
            is_dropped = times - table["clock_skew"].to_numpy() <= self._deletions[found]
            is_ahead = times > np.maximum(self._deletions, self._dates)[found]
            for row in table.filter(is_dropped & is_ahead).to_pylist():
                ahead.add_deletion(row["user_hash"], Cutoff(dropped_through=row["time"]))
        return ahead.deletions


def _index(column: pa.ChunkedArray, values: pa.Array) -> Ints:
    found: Ints = compute.index_in(column, values).fill_null(-1).to_numpy()
    return found
