"""Takes what was deleted or has expired out of the archive, counts and bundles, and applies merges.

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
from wherenext.domain.kinds import DATE_CUTOFFS, ERASURES, Topic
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
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.follow_up import FollowUp
from wherenext.v1.records_pb2 import DateCutoff

SERVED_KEPT_FOR = 30 * clock.DAY


class Erased(NamedTuple):
    events: int  # from the archive
    failures: dict[str, str]  # why a bundle may still hold someone, by its version


async def read_cutoffs(
    archive: Archive, log: Log, expired_through: int, is_archived: bool
) -> ErasureCutoffs:
    removals = archive.removals()
    if archive.damaged or not is_archived:  # the log keeps every deletion too
        removals.add_removals(unpack([each async for each in read_all(log, Topic.DELETIONS)]))
        removals.follow_merges(removals.deletions)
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
    # The archive goes last, because it is the only record of what counts and bundles must lose.
    follow_up = FollowUp(archive, cutoffs)
    for record in pack(ERASURES, None, list(follow_up.erasures()), clock.now()):
        await log.append([record])
    names, places = _gone_names(archive, cutoffs), cutoffs.removals.place_deletions
    failures = _erase_from_bundles(models, cutoffs.removals, follow_up.departed, names)
    served_through = max(cutoffs.expired_through, clock.now() - SERVED_KEPT_FOR)
    stale = ErasureCutoffs(cutoffs.removals, served_through)

    def served_left(served: pa.Table) -> pa.Table:
        is_telling = _lists_any(served, [*places, *names], follow_up.deleted)
        return served.filter(~(stale.covers(served) | is_telling))

    _rewrite(archive, Topic.SERVED, served_left)
    count = _rewrite(archive, Topic.EVENTS, cutoffs.applied) if follow_up.has_changes else 0
    if places:
        _rewrite(archive, Topic.PLACES, lambda table: table.filter(~cutoffs.covers_places(table)))
    archive.sweep()
    return Erased(count, failures)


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


def _rewrite(archive: Archive, topic: Topic, what_is_left: Callable[[pa.Table], pa.Table]) -> int:
    """Returns how many rows went."""
    count = 0
    for file, table in archive.tables(topic):
        left = what_is_left(table)
        if not left and isinstance(file, Segment):
            archive.folder.delete(file.name)
        elif len(left) < len(table) or (topic == Topic.EVENTS and left != table):
            archive.write(file, left)  # a part's name records progress
        count += len(table) - len(left)
    return count


def _lists_any(served: pa.Table, items: list[str], own_items: pa.Table) -> Bools:
    """Marks the lists that have one of `items`, or one of their user's `own_items`."""
    rows = compute.list_parent_indices(served["items"])
    listed = pa.table(
        {
            "row": rows,
            "user_hash": served["user_hash"].take(rows),
            "item": compute.list_flatten(served["items"]),
        }
    )
    for_all = listed.filter(compute.is_in(listed["item"], pa.array(items, pa.string())))
    own = listed.join(own_items, ["user_hash", "item"], join_type="left semi")
    return np.isin(np.arange(len(served)), pa.concat_tables([for_all, own])["row"])
