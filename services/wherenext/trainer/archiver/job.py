"""One run of the archiver: the archive, and the live hit rates."""

import json
from typing import Any

from wherenext.common import clock
from wherenext.registry.job_reports import reported
from wherenext.registry.model_store import HIT_RATES, ModelStore
from wherenext.settings import Settings
from wherenext.storage.archive import Archive
from wherenext.storage.log import Log, Topic
from wherenext.storage.sqlite import empty_journal
from wherenext.trainer.archiver.copy import archive_log, oldest_unarchived
from wherenext.trainer.archiver.hit_rates import hit_rates


async def archive_once(settings: Settings, log: Log) -> dict[str, Any]:
    models, started = ModelStore(settings.models), clock.now()
    with reported(models, "archiver") as figures:
        archive, retention = Archive(settings.archive), await log.retention()
        waited = started - min(await oldest_unarchived(log, archive) or started, started)
        rows = await archive_log(log, archive)
        archived = {topic: archive.offsets(topic) for topic in (Topic.EVENTS, Topic.SERVED)}
        await log.expire(archived, started - settings.log_retention)
        for path in (settings.log_file, settings.store_file):
            if path.exists():
                empty_journal(path)

        report = {"format_version": 1, "time_micros": started, "rates": hit_rates(archive, started)}
        models.folder.write(HIT_RATES, json.dumps(report, indent=2).encode())
        gaps = list(map(str, archive.gaps()))
        figures |= {"gaps": len(gaps), "retention_used_a_micro": 1 / retention}
    return {"archived_rows": rows, "retention_used": waited / retention, "gaps": gaps}
