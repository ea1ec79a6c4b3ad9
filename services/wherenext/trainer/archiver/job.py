"""One run of the archiver: the archive, and the live hit rates."""

from typing import Any

from wherenext.common import clock
from wherenext.domain.kinds import Topic
from wherenext.registry.job_reports import reported
from wherenext.registry.model_store import HIT_RATES, ModelStore
from wherenext.settings import Settings
from wherenext.storage.archive import open_archive
from wherenext.storage.log import Log
from wherenext.storage.sqlite import empty_journal
from wherenext.trainer.archiver.copy import archive_log, oldest_unarchived
from wherenext.trainer.archiver.hit_rates import hit_rates


async def archive_once(settings: Settings, log: Log) -> dict[str, Any]:
    models, started = ModelStore(settings.models), clock.now()
    with reported(models, "archiver") as figures:
        archive, retention = open_archive(settings), await log.retention()
        waited = started - min(await oldest_unarchived(log, archive) or started, started)
        rows = await archive_log(log, archive)
        archived = {topic: archive.offsets(topic) for topic in (Topic.EVENTS, Topic.SERVED)}
        await log.expire(archived, started - settings.log_retention)
        if settings.backend == "embedded":
            empty_journal(settings.log_file)
            empty_journal(settings.store_file)

        models.write_report(
            HIT_RATES, {"time_micros": started, "rates": hit_rates(archive, started)}
        )
        gaps = list(map(str, archive.gaps()))
        figures |= {"gaps": len(gaps), "retention_used_a_micro": 1 / retention}
    return {"archived_rows": rows, "retention_used": waited / retention, "gaps": gaps}
