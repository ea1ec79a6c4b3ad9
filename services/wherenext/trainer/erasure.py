"""Takes deleted people and expired events out of the archive, the crowds and the bundles.

It keeps no record of what it has done, and looks at everything each time. So whatever brings an
event back, or interrupts it, the next run puts right.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx
import pyarrow as pa
from pyarrow import compute

from wherenext.common import clock
from wherenext.common.arrays import Bools
from wherenext.domain.phrases import counted_under_query
from wherenext.domain.places import counted_under_place
from wherenext.errors import UnreadableFormat
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import DEFAULT_MODELS, Bundle
from wherenext.registry.model_store import ModelStore
from wherenext.storage.archive import Archive, Part
from wherenext.storage.log import Log, Topic
from wherenext.storage.records import pack
from wherenext.v1.records_pb2 import Erasure

logger = logging.getLogger(__name__)
SERVED_KEPT_FOR = 30 * clock.DAY
_PAIR = ["user_hash", "is_query", "subject"]
_USER_TABLE = "model.user.weight"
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
        lead = table["lead"].to_numpy() if "lead" in table.column_names else 0
        covered: Bools = table["time"].to_numpy() - lead <= self._times[found]
        return covered


async def erase(archive: Archive, models: ModelStore, log: Log, cutoffs: ErasureCutoffs) -> int:
    """Returns how many events it removed from the archive."""
    parts, erased = [], []
    for part in archive.parts(Topic.EVENTS):
        if (covered := cutoffs.covers(archive.read(part, ["user_hash", "time", "lead"]))).any():
            parts.append(part)
            erased.append(_distinct(archive.read(part).filter(covered)))
    # The archive goes last: it is the only record of what the other two must forget.
    departed = (
        await _leave_counts(archive, log, cutoffs, pa.concat_tables(erased)) if erased else set()
    )
    _forget_in_bundles(models, cutoffs.deletions, departed)
    count = sum(_rewrite(archive, part, cutoffs) for part in parts)

    stale = ErasureCutoffs(
        cutoffs.deletions, max(cutoffs.expired_through, clock.now() - SERVED_KEPT_FOR)
    )
    for part in archive.parts(Topic.SERVED):
        _rewrite(archive, part, stale)
    archive.sweep()
    return count


async def _leave_counts(
    archive: Archive, log: Log, cutoffs: ErasureCutoffs, erased: pa.Table
) -> set[bytes]:
    """The feature service knows only recent subjects. Returns the users with nothing left."""
    users = compute.unique(erased["user_hash"])
    departed = set(users.to_pylist())
    crowds: dict[bytes, set[bytes]] = {user: set() for user in departed}
    left = _distinct(erased)
    for part in archive.parts(Topic.EVENTS):
        table = archive.read(part)
        kept = table.filter(~cutoffs.covers(table)).filter(compute.field("user_hash").isin(users))
        departed.difference_update(compute.unique(kept["user_hash"]).to_pylist())
        left = left.join(kept.select(_PAIR), _PAIR, join_type="left anti")
    for user, is_query, subject in zip(*(left[name].to_pylist() for name in _PAIR), strict=True):
        crowds[user].update((counted_under_query if is_query else counted_under_place)(subject))

    erasures = [
        Erasure(
            user_hash=user,
            through_time=clock.timestamp(cutoffs.of(user)),
            crowd_keys=keys[at : at + _KEYS_PER_ERASURE],
        )
        for user, keys in ((user, sorted(keys)) for user, keys in crowds.items())
        for at in range(0, len(keys) or 1, _KEYS_PER_ERASURE)
    ]
    for message in pack("erasures", None, erasures, clock.now()):
        await log.append([message])
    return departed


def _forget_in_bundles(
    models: ModelStore, deletions: Mapping[bytes, int], departed: set[bytes]
) -> None:
    for task in DEFAULT_MODELS if deletions or departed else ():
        for version in models.versions(task):
            try:
                bundle = models.open(task, version)
            except UnreadableFormat as error:
                logger.error("could not erase anyone from %s: %s", version, error)
                continue
            since = bundle.manifest.deletions_through_micros
            users = departed | {user for user, time in deletions.items() if time > since}
            if numbers := sorted({bundle.vocabulary.user(user) for user in users} - {0}):
                models.add(_without_users(bundle, numbers))


def _without_users(bundle: Bundle, numbers: list[int]) -> Bundle:
    """Their names go, and their vectors become an unknown user's."""
    names = list(bundle.vocabulary.names["users"])
    for number in numbers:
        names[number - 1] = f"erased-{number}"
    graph = onnx.load_from_string(bundle.graphs["top"])
    for tensor in graph.graph.initializer:
        if tensor.name == _USER_TABLE:
            vectors = onnx.numpy_helper.to_array(tensor).copy()
            vectors[numbers] = vectors[0]
            tensor.CopyFrom(onnx.numpy_helper.from_array(vectors, tensor.name))
    vocabulary = Vocabulary(bundle.vocabulary.names | {"users": names})
    return replace(
        bundle, vocabulary=vocabulary, graphs={**bundle.graphs, "top": graph.SerializeToString()}
    )


def _rewrite(archive: Archive, part: Part, cutoffs: ErasureCutoffs) -> int:
    table = archive.read(part)
    if (covered := cutoffs.covers(table)).any():
        archive.write(part, table.filter(~covered))  # even if empty: its name is a checkpoint
    return int(covered.sum())


def _distinct(events: pa.Table) -> pa.Table:
    return events.group_by(_PAIR).aggregate([])
