"""Reads history again: from the log where it still has it, and otherwise from the archive."""

import asyncio
from collections.abc import AsyncIterator

from wherenext.domain.kinds import Topic
from wherenext.errors import Unavailable
from wherenext.settings import Settings
from wherenext.storage.log import Log
from wherenext.storage.log.kafka import Progress
from wherenext.storage.records import DecodedBatch, unpack

# Deletions first, so that no deleted event is ever written, or adds to a count of users.
_ORDER = (Topic.DELETIONS, Topic.PLACES, Topic.WEATHER, Topic.EVENTS)
_RECORDS_PER_STEP, _ROWS_PER_STEP = 2000, 10_000


async def replay(
    settings: Settings, log: Log, progress: list[Progress], starts: dict[str, int], gaps: list[str]
) -> AsyncIterator[DecodedBatch]:
    """From `starts` to the end of each span. Adds to `gaps` what it finds nowhere."""
    for topic in _ORDER:
        partitions = [each for each in progress if each.topic == topic]
        for each in partitions:
            if expired := range(starts.get(each.name, 0), each.span.start):
                async for batch in _archived(settings, each, expired, gaps):
                    yield batch
        after = {p.partition: max(starts.get(p.name, 0), p.span.start) - 1 for p in partitions}
        while any(after[each.partition] + 1 < each.span.stop for each in partitions):
            page = await log.read(topic, after, _RECORDS_PER_STEP)
            for partition, span in (await log.spans(topic)).items():
                if span.start > after.get(partition, span.start) + 1:
                    raise Unavailable("the log's retention overtook a replay, which starts again")
            if not page:
                break
            after |= {consumed.partition: consumed.offset for consumed in page}
            yield unpack(page)


async def _archived(
    settings: Settings, source: Progress, offsets: range, gaps: list[str]
) -> AsyncIterator[DecodedBatch]:
    # Here, because pyarrow is large and a worker seldom needs it.
    from wherenext.storage.archive import Gap, open_archive
    from wherenext.storage.archive_tables import as_batch

    archive = await asyncio.to_thread(open_archive, settings)
    reached, topic = offsets.start, source.topic
    for part in await asyncio.to_thread(archive.parts, topic):
        if part.partition == source.partition and reached <= min(part.last_offset, offsets[-1]):
            table = await asyncio.to_thread(archive.read, part)
            if topic == Topic.EVENTS:  # so that each window is written once a file
                table = await asyncio.to_thread(table.sort_by, "user_hash")
            for start in range(0, len(table), _ROWS_PER_STEP):
                yield as_batch(topic, table.slice(start, _ROWS_PER_STEP))
            reached = part.last_offset + 1
    gaps += (
        str(gap)
        for gap in await asyncio.to_thread(archive.gaps)
        if gap[:2] == (topic, source.partition) and gap.last >= offsets.start
    )
    if reached in offsets:
        gaps.append(str(Gap(topic, source.partition, reached, offsets[-1])))
