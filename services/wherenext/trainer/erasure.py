"""Takes deleted people and places, and expired events, out of the archive, counts and bundles.

It keeps no record of what it has done, and looks at everything each time. So if a run is cut short,
or an event comes back, the next run puts it right.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from wherenext.common import clock
from wherenext.common.arrays import Bools
from wherenext.domain.kinds import DATE_CUTOFFS, ERASURES, KIND_OF_CODE, Topic
from wherenext.domain.text import fold
from wherenext.errors import Unavailable, WherenextError
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.model_store import ModelStore
from wherenext.registry.vectors import without
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import Segment
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.log import Log, read_all
from wherenext.storage.records import pack, unpack
from wherenext.trainer.cutoffs import EVENT_COLUMNS, ErasureCutoffs
from wherenext.v1.records_pb2 import DateCutoff, Erasure

SERVED_KEPT_FOR = 30 * clock.DAY
_PAIR = ["user_hash", "kind", "subject"]
_KEYS_PER_ERASURE = 500


class Erased(NamedTuple):
    events: int  # from the archive
    failures: dict[str, str]  # why a bundle may still hold someone, by its version


async def read_cutoffs(
    archive: Archive, log: Log, expired_through: int, is_archived: bool
) -> ErasureCutoffs:
    removals = archive.removals()
    if archive.damaged or not is_archived:  # the log keeps every deletion too
        removals.add_removals(unpack([each async for each in read_all(log, Topic.DELETIONS)]))
    # Once an event that was dated ahead is erased, only this marker keeps its copies out.
    ahead = ErasureCutoffs(removals, 0).dropped_ahead(archive)
    markers = [
        DateCutoff(user_hash=user, through_time=clock.timestamp(cutoff.dropped_through))
        for user, cutoff in ahead.items()
    ]
    await log.append(pack(DATE_CUTOFFS, None, markers, clock.now()))
    removals.add_removals(DecodedBatch(deletions=ahead))
    return ErasureCutoffs(removals, expired_through)


async def erase(archive: Archive, models: ModelStore, log: Log, cutoffs: ErasureCutoffs) -> Erased:
    erased = [
        _distinct(whole.filter(cutoffs.covers(whole)))
        for file, table in archive.tables(Topic.EVENTS, EVENT_COLUMNS)
        if cutoffs.covers(table).any() and (whole := archive.read(file))
    ]
    # The archive goes last, because it is the only record of what counts and bundles must lose.
    departed = (
        await _leave_counts(archive, log, cutoffs, pa.concat_tables(erased)) if erased else set()
    )
    names, places = _gone_names(archive, cutoffs), cutoffs.removals.place_deletions
    failures = _erase_from_bundles(models, cutoffs.removals, departed, names)
    served_through = max(cutoffs.expired_through, clock.now() - SERVED_KEPT_FOR)
    stale = ErasureCutoffs(cutoffs.removals, served_through)
    _rewrite(archive, Topic.SERVED, lambda t: stale.covers(t) | _lists_any(t, [*places, *names]))
    count = _rewrite(archive, Topic.EVENTS, cutoffs.covers) if erased else 0
    if places:
        _rewrite(archive, Topic.PLACES, cutoffs.covers_places)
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
    for _, table in archive.tables(Topic.EVENTS):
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


def _gone_names(archive: Archive, cutoffs: ErasureCutoffs) -> set[str]:
    """The folded names and brands that only deleted places have had."""
    gone, kept = set[str](), set[str]()
    for _, table in archive.tables(Topic.PLACES) if cutoffs.removals.place_deletions else ():
        covered = cutoffs.covers_places(table)
        for column in (table["name"], table["brand"]):
            gone.update(column.filter(covered).to_pylist())
            kept.update(column.filter(~covered).to_pylist())
    return set(map(fold, gone)).difference(map(fold, kept if gone else ()))


def _erase_from_bundles(
    models: ModelStore, removals: DecodedBatch, departed: set[bytes], names: set[str]
) -> dict[str, str]:
    """Returns why it failed, by version. One bad bundle must not hold up the others."""
    failures = {}
    for task in (
        DEFAULT_MODELS if removals.deletions or removals.place_deletions or departed else ()
    ):
        for version in models.versions(task):
            try:
                since = models.manifest(task, version).deletions_through_micros
                users = departed | {u for u, c in removals.deletions.items() if c.deletion > since}
                places = [place for place, time in removals.place_deletions.items() if time > since]
                if users or places or names:
                    bundle = opened = models.open(task, version)
                    bundle = without(bundle, "users", (user.hex() for user in users))
                    bundle = without(without(bundle, "places", places), "phrases", names)
                    if bundle is not opened:
                        models.add(bundle)
            except Unavailable:
                raise
            except WherenextError as error:
                failures[version] = str(error)
    return failures


def _rewrite(archive: Archive, topic: Topic, covers: Callable[[pa.Table], Bools]) -> int:
    count = 0
    for file, table in archive.tables(topic):
        if (covered := covers(table)).all() and isinstance(file, Segment):
            archive.folder.delete(file.name)
        elif covered.any():
            archive.write(file, table.filter(~covered))  # a part's name records progress
        count += int(covered.sum())
    return count


def _lists_any(served: pa.Table, items: list[str]) -> Bools:
    is_listed = compute.is_in(compute.list_flatten(served["items"]), pa.array(items, pa.string()))
    rows = compute.list_parent_indices(served["items"]).filter(is_listed)
    return np.isin(np.arange(len(served)), rows)


def _distinct(events: pa.Table) -> pa.Table:
    return events.group_by(_PAIR).aggregate([])
