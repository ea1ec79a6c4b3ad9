"""Copies the log into the archive. Needs no torch."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field

import pyarrow as pa

from wherenext.domain.kinds import Topic
from wherenext.errors import WherenextError
from wherenext.storage.archive import Archive, Part
from wherenext.storage.archive_tables import SCHEMAS, as_table
from wherenext.storage.log import ConsumedRecord, Log
from wherenext.storage.records import unpack

logger = logging.getLogger(__name__)
_RECORDS_PER_READ = 1000
_ROWS_PER_FILE = 250_000


@dataclass
class _Unwritten:
    tables: list[pa.Table] = field(default_factory=list)
    last_offset: int = -1
    newest: int = 0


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


async def _archive_topic(log: Log, archive: Archive, topic: Topic) -> int:
    after, rows = archive.offsets(topic), 0
    ends = {partition: span.stop for partition, span in (await log.spans(topic)).items()}
    if any(offset >= ends.get(partition, 0) for partition, offset in after.items()):
        raise WherenextError(
            f"the archive is ahead of the {topic} topic, so it belongs to another log: "
            "point WHERENEXT_ARCHIVE_URL at a new folder"
        )
    unwritten: dict[int, _Unwritten] = defaultdict(_Unwritten)

    def flush(partition: int) -> None:
        ready = unwritten.pop(partition)
        part = Part(topic, partition, ready.last_offset, ready.newest)
        archive.write(part, pa.concat_tables(ready.tables))

    while any(after.get(partition, -1) + 1 < end for partition, end in ends.items()):
        page = await log.read(topic, after, _RECORDS_PER_READ)
        # Asked after the read, so that retention cannot slip in between.
        for partition, span in (await log.spans(topic)).items():
            records: list[ConsumedRecord] = [
                consumed for consumed in page if consumed.partition == partition
            ]
            expected = after.get(partition, -1) + 1
            resumes = min(span.start, records[0].offset if records else span.start)
            if resumes > expected:
                logger.error(
                    "%s partition %d lost offsets %d to %d before they were archived",
                    topic,
                    partition,
                    expected,
                    resumes - 1,
                )
                archive.note_gap(topic, partition, expected, resumes - 1)
            elif not records:
                continue
            pending = unwritten[partition]
            pending.tables.append(as_table(topic, unpack(records)))
            pending.last_offset = after[partition] = records[-1].offset if records else resumes - 1
            pending.newest = max([pending.newest, *(consumed.time for consumed in records)])
            rows += len(pending.tables[-1])
            if sum(map(len, pending.tables)) >= _ROWS_PER_FILE:
                flush(partition)
        if not page:
            break
    for partition in list(unwritten):
        flush(partition)
    return rows
