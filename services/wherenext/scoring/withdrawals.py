"""Takes hides, deletions and bans from the log while a replica cannot read the store.

The store may be well, and be acknowledging them. This only ever shows less.
"""

import asyncio
import logging

from wherenext.common import clock
from wherenext.domain.kinds import Topic
from wherenext.domain.visibility import is_lived_in, withholds_more
from wherenext.errors import Unavailable
from wherenext.process.lifecycle import OutageLog
from wherenext.ranking.catalogue import Catalogue
from wherenext.scoring.catalogue_sync import CatalogueSync
from wherenext.storage.batch import DecodedBatch
from wherenext.storage.follower import Follower
from wherenext.storage.log import Log
from wherenext.v1.resources_pb2 import Place

logger = logging.getLogger(__name__)
_POLL_SECONDS = 0.25
# Longer than any call waits between logging a withdrawal and acknowledging it.
_LOOK_BACK = clock.MINUTE


class Withdrawals:
    def __init__(self, log: Log, catalogue: Catalogue, sync: CatalogueSync) -> None:
        self._log, self._catalogue, self._sync = log, catalogue, sync
        self._is_log_down = False

    @property
    def are_known(self) -> bool:
        return not (self._sync.is_cut_off and self._is_log_down)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._sync.is_cut_off:
                await self._follow_the_log(self._sync.current_at)

    async def _follow_the_log(self, current_at: int) -> None:
        topics, outage = (Topic.DELETIONS, Topic.PLACES), OutageLog(logger)
        followers = [Follower(self._log, topic, current_at - _LOOK_BACK) for topic in topics]
        recoveries = self._sync.recoveries
        while self._sync.recoveries == recoveries:
            try:
                for follower in followers:
                    async for batch in follower.news():
                        self._apply(batch)
                self._is_log_down = False
            except Unavailable as error:
                self._is_log_down = True
                outage.note(f"neither the store nor the log can be read: {error}", logging.ERROR)
            await asyncio.sleep(_POLL_SECONDS)
        self._is_log_down = False

    def _apply(self, batch: DecodedBatch) -> None:
        for folded, ban in batch.bans.items():
            if ban.is_banned:
                self._sync.ban_for_now(folded)
        for place_id in batch.place_deletions:
            self._withhold(Place(place_id=place_id, hidden=True))
        for update, _ in batch.places:
            if update.hidden or update.private or is_lived_in(update):
                self._withhold(update)

    def _withhold(self, update: Place) -> None:
        if row := self._catalogue.rows.get(update.place_id):
            before, after = self._catalogue.places[row], Place()
            after.CopyFrom(before)
            after.hidden |= update.hidden
            if update.private or (is_lived_in(update) and not update.HasField("private")):
                after.private = True
            if withholds_more(after, before):
                self._sync.put_for_now(row, after)
