"""One run of the archiver: the archive, and the live hit rates."""

import logging
from contextlib import aclosing, suppress
from typing import Any

from wherenext.common import clock
from wherenext.domain.kinds import Topic
from wherenext.errors import UnreadableFormat
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.deployment import latest_trial
from wherenext.registry.job_reports import reported
from wherenext.registry.model_store import HIT_RATES, ModelStore
from wherenext.settings import Settings
from wherenext.storage.archive import Archive, open_archive
from wherenext.storage.archive_tables import SCHEMAS
from wherenext.storage.backends import open_store
from wherenext.storage.log import Log
from wherenext.storage.sqlite import empty_journal
from wherenext.trainer.archiver.copy import archive_log, is_of_another_log, oldest_unarchived
from wherenext.trainer.archiver.hit_rates import hit_rates
from wherenext.trainer.archiver.merge import merge
from wherenext.trainer.archiver.salvage import salvage

logger = logging.getLogger(__name__)
# Deletions stay in the log as well, since they are small and must never be missed.
_EXPIRING = (Topic.EVENTS, Topic.SERVED, Topic.PLACES, Topic.WEATHER)


async def archive_once(settings: Settings, log: Log) -> dict[str, Any]:
    """If it meets a damaged file, it does all the rest and then raises Damaged."""
    models, started = ModelStore(settings.models), clock.now()
    with reported(models, "archiver") as figures:
        await _follow_a_new_log(settings, log, archive := open_archive(settings))
        waited = started - min(await oldest_unarchived(log, archive) or started, started)
        rows, retention = await archive_log(log, archive), await log.retention()
        for topic in SCHEMAS:
            merge(archive, topic)
        _report_hit_rates(archive, models, started)
        gaps = list(map(str, archive.gaps()))
        figures |= {"gaps": len(gaps), "retention_used_a_micro": 1 / retention}

        archived = {topic: archive.offsets(topic) for topic in _EXPIRING}
        await log.expire(archived, started - settings.log_retention)
        if settings.backend == "embedded":
            empty_journal(settings.log_file)
            empty_journal(settings.store_file)
        archive.require_whole()
    return {"archived_rows": rows, "retention_used": waited / retention, "gaps": gaps}


def _report_hit_rates(archive: Archive, models: ModelStore, now: int) -> None:
    trials = {}
    for task in DEFAULT_MODELS:
        with suppress(UnreadableFormat):  # a damaged decision must not hold up the archive
            if trial := latest_trial(models.decisions(task)):
                trials[task] = trial
    models.write_report(HIT_RATES, {"time_micros": now} | hit_rates(archive, trials, now))


async def _follow_a_new_log(settings: Settings, log: Log, archive: Archive) -> None:
    """Keeps every row, and forgets the offsets of the log that is gone."""
    latest = [part for topic in SCHEMAS for part in archive.latest_parts(topic).values()]
    if stale := [part for part in latest if await is_of_another_log(log, part)]:
        logger.warning("the log is not the one that was archived: following the new one")
    elif latest:  # with none, nothing says whether the store has outlived some other log
        return
    archive.begin()
    async with aclosing(open_store(settings)) as store:
        await salvage(store, archive)
    for topic in {part.topic for part in stale}:
        merge(archive, topic)
        archive.require_whole(topic)  # a damaged part would keep the old offsets
    for part in stale:
        archive.folder.delete(part.name)
