"""Takes deleted people and expired events out of the archive, the counts and the bundles.

It keeps no record of what it has done, and looks at everything each time. So if a run is cut short,
or an event comes back, the next run puts it right.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from wherenext.common import clock
from wherenext.common.arrays import Bools
from wherenext.domain.kinds import ERASURES, KIND_OF_CODE, Topic
from wherenext.errors import Unavailable, WherenextError
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.model_store import ModelStore
from wherenext.registry.user_vectors import without_users
from wherenext.storage.archive import Archive, Part
from wherenext.storage.log import Log
from wherenext.storage.records import pack
from wherenext.v1.records_pb2 import Erasure

SERVED_KEPT_FOR = 30 * clock.DAY
_PAIR = ["user_hash", "kind", "subject"]
_KEYS_PER_ERASURE = 500


class ErasureCutoffs:
    """Each user's events up to their deletion, or up to the retention limit, must go."""

    def __init__(self, deletions: Mapping[bytes, int], expired_through: int) -> None:
        self.deletions, self.expired_through = deletions, expired_through
        self._users = pa.array(deletions, pa.binary(16))
        self._times = np.maximum([*deletions.values(), 0], expired_through)

    def of(self, user: bytes) -> int:
        return max(self.deletions.get(user, 0), self.expired_through)

    def covers(self, table: pa.Table) -> Bools:
        found = compute.index_in(table["user_hash"], self._users).fill_null(-1).to_numpy()
        skew = table["clock_skew"].to_numpy() if "clock_skew" in table.column_names else 0
        covered: Bools = table["time"].to_numpy() - skew <= self._times[found]
        return covered


class Erased(NamedTuple):
    events: int  # from the archive
    failures: dict[str, str]  # why a bundle may still hold someone, by its version


async def erase(archive: Archive, models: ModelStore, log: Log, cutoffs: ErasureCutoffs) -> Erased:
    parts, erased = [], []
    for part in archive.parts(Topic.EVENTS):
        if (
            covered := cutoffs.covers(archive.read(part, ["user_hash", "time", "clock_skew"]))
        ).any():
            parts.append(part)
            erased.append(_distinct(archive.read(part).filter(covered)))
    # The archive goes last, because it is the only record of what counts and bundles must lose.
    departed = (
        await _leave_counts(archive, log, cutoffs, pa.concat_tables(erased)) if erased else set()
    )
    failures = _erase_from_bundles(models, cutoffs.deletions, departed)
    count = sum(_rewrite(archive, part, cutoffs) for part in parts)

    stale = ErasureCutoffs(
        cutoffs.deletions, max(cutoffs.expired_through, clock.now() - SERVED_KEPT_FOR)
    )
    for part in archive.parts(Topic.SERVED):
        _rewrite(archive, part, stale)
    archive.sweep()
    return Erased(count, failures)


async def _leave_counts(
    archive: Archive, log: Log, cutoffs: ErasureCutoffs, erased: pa.Table
) -> set[bytes]:
    """Tells the feature service which counts each user must leave, since a window has only
    their recent subjects. Returns the users who have no event left."""
    users = compute.unique(erased["user_hash"])
    departed = set(users.to_pylist())
    count_keys: dict[bytes, set[bytes]] = {user: set() for user in departed}
    left = _distinct(erased)
    for part in archive.parts(Topic.EVENTS):
        table = archive.read(part)
        kept = table.filter(~cutoffs.covers(table)).filter(compute.field("user_hash").isin(users))
        departed.difference_update(compute.unique(kept["user_hash"]).to_pylist())
        left = left.join(kept.select(_PAIR), _PAIR, join_type="left anti")
    for user, code, subject in zip(*(left[name].to_pylist() for name in _PAIR), strict=True):
        count_keys[user].update(KIND_OF_CODE[code].subject.counted_under(subject))

    erasures = [
        Erasure(
            user_hash=user,
            through_time=clock.timestamp(cutoffs.of(user)),
            crowd_keys=keys[at : at + _KEYS_PER_ERASURE],
        )
        for user, keys in ((user, sorted(keys)) for user, keys in count_keys.items())
        for at in range(0, len(keys) or 1, _KEYS_PER_ERASURE)
    ]
    for message in pack(ERASURES, None, erasures, clock.now()):
        await log.append([message])
    return departed


def _erase_from_bundles(
    models: ModelStore, deletions: Mapping[bytes, int], departed: set[bytes]
) -> dict[str, str]:
    """Returns why it failed, by version. One bad bundle must not hold up the others."""
    failures = {}
    for task in DEFAULT_MODELS if deletions or departed else ():
        for version in models.versions(task):
            try:
                since = models.manifest(task, version).deletions_through_micros
                if users := departed | {user for user, time in deletions.items() if time > since}:
                    bundle = models.open(task, version)
                    if numbers := sorted(set(map(bundle.vocabulary.user, users)) - {0}):
                        models.add(without_users(bundle, numbers))
            except Unavailable:
                raise
            except WherenextError as error:
                failures[version] = str(error)
    return failures


def _rewrite(archive: Archive, part: Part, cutoffs: ErasureCutoffs) -> int:
    table = archive.read(part)
    if (covered := cutoffs.covers(table)).any():
        archive.write(part, table.filter(~covered))  # even if empty: its name records progress
    return int(covered.sum())


def _distinct(events: pa.Table) -> pa.Table:
    return events.group_by(_PAIR).aggregate([])
