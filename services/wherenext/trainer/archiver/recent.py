"""The archive's recent served lists, and the events of the users who got them."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping

import pyarrow as pa
from pyarrow import compute

from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain.cutoff import NO_CUTOFF, owner, with_forebears
from wherenext.domain.events import Event, in_order
from wherenext.domain.interactions import DISMISS, kind_and_place
from wherenext.domain.kinds import (
    EVENT_KINDS,
    INTERACTIONS,
    KIND_OF_CODE,
    QUERIES,
    EventKind,
    Topic,
)
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import File, Part
from wherenext.storage.archive_tables import SCHEMAS, as_batch, as_place
from wherenext.storage.batch import DecodedBatch
from wherenext.trainer.archiver.outcomes import Page, Reaction

_MAX_PAGES = 1_000_000


def recent_activity(archive: Archive, since: int) -> Iterator[tuple[list[Page], list[Reaction]]]:
    """Of each sampled user, after merges of users and of places, and without what is deleted."""
    if not (served := _served(archive, since)):
        return
    # Not `Archive.removals`, which reads every event. What deletes a recent one is recent too.
    deletions = [table for _, table in archive.tables(Topic.DELETIONS)]
    removals = as_batch(Topic.DELETIONS, _joined(Topic.DELETIONS, deletions))
    survivors, pages = _survivors(archive, removals), defaultdict(list)
    for rows in served.to_batches(10_000):
        for row in rows.to_pylist():
            time, kind = row["time"], KIND_OF_CODE[row["kind"]]
            items = list(map(sys.intern, row["items"]))  # one copy of each
            user = owner(removals.deletions, row["user_hash"], time)
            if survivors and kind is not QUERIES:
                items = [survivors.get(item, item) for item in items]
            if time > removals.deletions.get(user, NO_CUTOFF).deletion:
                labels = kind.task, row["surface"], row["version"]
                pages[user].append(Page(time, row["list_id"], *labels, items, row["user_hash"]))

    users = pa.array(with_forebears(removals.deletions, pages), pa.binary(16))
    events = [
        table.filter(compute.is_in(table["user_hash"], users))
        for table in _recent(archive, Topic.EVENTS, since)
    ]
    batch = as_batch(Topic.EVENTS, _joined(Topic.EVENTS, events))
    batch.add_removals(removals)
    batch.follow_merges(removals.deletions)
    for user, own in pages.items():
        yield (
            own,
            [
                _reaction(kind, event, survivors)
                for kind in EVENT_KINDS
                for event in in_order(batch.kept(kind, user, batch.events[kind].get(user, [])))
            ],
        )


def _reaction(kind: EventKind, event: Event, survivors: Mapping[str, str]) -> Reaction:
    item = kind.subject.item_id(event.subject)
    item = item if kind is QUERIES else survivors.get(item, item)
    is_dismissal = kind is INTERACTIONS and kind_and_place(event.subject)[0] == DISMISS
    return Reaction(event.known_since, event.list_id, kind, None if is_dismissal else item)


def _served(archive: Archive, since: int) -> pa.Table:
    tables = []
    for table in _recent(archive, Topic.SERVED, since):
        tables.append(table)
        if sum(map(len, tables)) >= _MAX_PAGES:
            break
    return _joined(Topic.SERVED, tables)


def _survivors(archive: Archive, removals: DecodedBatch) -> dict[str, str]:
    """By each duplicate's id. Only places in a merge are built, since a catalogue may be huge."""
    linked: set[str] = set()
    for _, table in archive.tables(Topic.PLACES, ("place_id", "merged_into")):
        merges = table.filter(compute.field("merged_into") != "")
        linked.update(*(column.to_pylist() for column in merges.columns))
    if not linked:
        return {}
    updates = [
        as_place(row)
        for _, table in archive.tables(Topic.PLACES)
        for row in table.filter(compute.field("place_id").isin(linked)).to_pylist()
    ]
    catalogue = Dataset("", places=updates, place_deletions=removals.place_deletions).catalogue()
    ids = {row: place_id for place_id, row in catalogue.rows.items()}
    return {ids[row]: ids[survivor] for row, survivor in catalogue.survivors.items()}


def _recent(archive: Archive, topic: Topic, since: int) -> Iterator[pa.Table]:
    def is_recent(file: File) -> bool:
        return (file.newest if isinstance(file, Part) else file.last) >= since - clock.HOUR

    for _, table in archive.tables(topic, is_wanted=is_recent):
        yield table.filter(compute.field("time") >= since)


def _joined(topic: Topic, tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables([SCHEMAS[topic].empty_table(), *tables])
