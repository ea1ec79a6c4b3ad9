"""Copies the log into the archive. Needs no torch."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field

import pyarrow as pa

from wherenext.domain.kinds import Topic
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import Gap, Part
from wherenext.storage.archive_tables import SCHEMAS, as_table
from wherenext.storage.log import ConsumedRecord, Log
from wherenext.storage.records import unpack

logger = logging.getLogger(__name__)
_RECORDS_PER_READ = 1000
_ROWS_PER_FILE = 250_000


@dataclass
class _Unwritten:
    last_offset: int
    newest: int
    tables: list[pa.Table] = field(default_factory=list)


async def archive_log(log: Log, archive: Archive) -> int:
    """Everything that the log holds when this starts. Returns the number of rows."""
    archive.begin()
    # Deletions last, so that any deletion of an archived event is archived in the same run.
    topics = sorted(SCHEMAS, key=lambda topic: topic == Topic.DELETIONS)
    return sum([await _archive_topic(log, archive, topic) for topic in topics])


async def oldest_unarchived(log: Log, archive: Archive) -> int | None:
    """When the log took the oldest record that is waiting, as far as one read shows."""
    pages = [await log.read(topic, archive.offsets(topic), _RECORDS_PER_READ) for topic in SCHEMAS]
    return min((consumed.time for page in pages for consumed in page), default=None)


async def is_of_another_log(log: Log, part: Part) -> bool:
    """A log that replaced the part's own is shorter, or took those offsets later."""
    topic, partition, last_offset, newest = part
    spans = await log.spans(topic)
    if last_offset >= spans.get(partition, range(0)).stop:
        return True
    later = (await log.offsets_after(topic, newest))[partition]
    if later > last_offset:
        return False
    # It may be only a transaction's marker, so look for a record.
    after = {number: span.stop - 1 for number, span in spans.items()} | {partition: later - 1}
    page = await log.read(topic, after, _RECORDS_PER_READ)
    return any(
        r.partition == partition and r.offset <= last_offset and r.time > newest for r in page
    )


async def _archive_topic(log: Log, archive: Archive, topic: Topic) -> int:
    latest, rows = archive.latest_parts(topic), 0
    ends = {partition: span.stop for partition, span in (await log.spans(topic)).items()}
    unwritten = defaultdict(
        lambda: _Unwritten(-1, 0),
        {number: _Unwritten(part.last_offset, part.newest) for number, part in latest.items()},
    )

    def advance(partition: int, last_offset: int, records: list[ConsumedRecord]) -> int:
        pending, table = unwritten[partition], as_table(topic, unpack(records))
        pending.tables.append(table)
        pending.last_offset = last_offset
        pending.newest = max([pending.newest, *(consumed.time for consumed in records)])
        if sum(map(len, pending.tables)) >= _ROWS_PER_FILE:
            flush(partition)
        return len(table)

    def flush(partition: int) -> None:
        if (pending := unwritten[partition]).tables:
            part = Part(topic, partition, pending.last_offset, pending.newest)
            archive.write(part, pa.concat_tables(pending.tables))
            pending.tables.clear()

    while any(unwritten[partition].last_offset + 1 < end for partition, end in ends.items()):
        after = {partition: pending.last_offset for partition, pending in unwritten.items()}
        page = await log.read(topic, after, _RECORDS_PER_READ)
        # Asked after the read, so that retention cannot slip in between.
        for partition, span in (await log.spans(topic)).items():
            records = [consumed for consumed in page if consumed.partition == partition]
            expected = after.get(partition, -1) + 1
            resumes = min(span.start, records[0].offset if records else span.start)
            if resumes > expected:
                archive.note_gap(gap := Gap(topic, partition, expected, resumes - 1))
                logger.error("%s were lost before they were archived", gap)
            # What an empty page leaves are transactions' markers and aborted records. They are
            # passed now, or their expiry would look like a loss.
            passed = max(resumes, 0 if page else ends.get(partition, 0)) - 1
            if (last_offset := records[-1].offset if records else passed) >= expected:
                rows += advance(partition, last_offset, records)
    for partition in unwritten:
        flush(partition)
    return rows
