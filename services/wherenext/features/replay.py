"""Reads history again, from the archive and then from the log."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Generator, Iterator, Mapping
from dataclasses import dataclass, field

from wherenext.domain.kinds import Topic
from wherenext.errors import Damaged, Unavailable
from wherenext.settings import Settings
from wherenext.storage.archive_files import ROOT, Gap
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.files import Folder
from wherenext.storage.log import Log
from wherenext.storage.records import unpack

# Deletions first, so that no deleted event is ever written, or adds to a count of users.
REPLAY_ORDER = (Topic.DELETIONS, Topic.PLACES, Topic.WEATHER, Topic.EVENTS)
logger = logging.getLogger(__name__)
_RECORDS_PER_STEP, _ROWS_PER_STEP = 2000, 10_000


@dataclass
class Replay:
    settings: Settings
    log: Log
    users: Collection[bytes] | None = None  # if given, others' archived events may be left out
    gaps: list[str] = field(default_factory=list)  # what it has found nowhere

    async def everything(self, topic: Topic) -> AsyncIterator[DecodedBatch]:
        spans = await self.log.spans(topic)
        wanted = {partition: range(span.stop) for partition, span in spans.items()}
        async for batch in self.batches(topic, wanted, with_archive=True):
            yield batch

    async def batches(
        self, topic: Topic, wanted: Mapping[int, range], with_archive: bool
    ) -> AsyncIterator[DecodedBatch]:
        """At least each partition's `wanted` offsets. If some have expired, the archive too."""
        starts = {number: span.start for number, span in (await self.log.spans(topic)).items()}
        expired = {number: range(wanted[number].start, starts[number]) for number in wanted}
        if with_archive or any(expired.values()):
            steps = self._archived(topic, expired)
            while batch := await asyncio.to_thread(next, steps, None):
                yield batch
        after = {number: max(wanted[number].start, starts[number]) - 1 for number in wanted}
        while any(after[number] + 1 < wanted[number].stop for number in wanted):
            page = await self.log.read(topic, after, _RECORDS_PER_STEP)
            for number, span in (await self.log.spans(topic)).items():
                if span.start > after.get(number, span.start) + 1:
                    raise Unavailable("the log's retention overtook a replay, which starts again")
            if not page:
                break
            after |= {consumed.partition: consumed.offset for consumed in page}
            yield await asyncio.to_thread(unpack, page)  # in embedded mode, answers go on meanwhile

    def _archived(self, topic: Topic, expired: Mapping[int, range]) -> Iterator[DecodedBatch]:
        offsets: dict[int, int] = {}
        if Folder(self.settings.archive).names(ROOT):
            offsets = yield from self._archived_rows(topic, expired)
        for number, some in expired.items():
            if lacking := range(max(some.start, offsets.get(number, -1) + 1), some.stop):
                self._note_gap(str(Gap(topic, number, lacking[0], lacking[-1])))

    def _archived_rows(
        self, topic: Topic, expired: Mapping[int, range]
    ) -> Generator[DecodedBatch, None, dict[int, int]]:
        """Returns how far the archive had come in each partition."""
        # Here, because pyarrow is large and a worker seldom needs it.
        from wherenext.storage.archive import open_archive
        from wherenext.storage.archive_tables import as_batch

        archive = open_archive(self.settings)
        offsets = archive.offsets(topic)
        if topic == Topic.EVENTS and self.users is not None:
            tables = archive.of_users(topic, self.users)
        else:
            tables = (table for _, table in archive.tables(topic))
        for table in tables:
            if topic == Topic.EVENTS:
                table = table.sort_by("user_hash")  # so that each window is written once a file
            for start in range(0, len(table), _ROWS_PER_STEP):
                yield as_batch(topic, table.slice(start, _ROWS_PER_STEP))
        try:
            archive.require_whole(Topic.DELETIONS, Topic.PLACES)
        except Damaged as error:  # without those, the deleted and the hidden would be shown again
            raise Unavailable(str(error)) from None
        for file in archive.damaged:
            self._note_gap(f"the rows of the damaged {file.name}")
        for gap in archive.gaps():
            if gap.topic == topic and gap.last >= expired.get(gap.partition, range(0)).start:
                self._note_gap(str(gap))
        return offsets

    def _note_gap(self, gap: str) -> None:
        self.gaps.append(gap)
        logger.error("replaying without %s: neither log nor archive has them", gap)
