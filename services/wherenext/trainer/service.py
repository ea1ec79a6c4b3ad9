"""The trainer and the archiver, on their schedules.

Neither handles signals: being killed at any moment harms nothing, so SIGTERM simply ends them.
"""

import asyncio
import json
import logging
import os
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from wherenext.common import clock
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.model_store import LAST_RUN, ModelStore
from wherenext.settings import Settings
from wherenext.storage.backends import open_log
from wherenext.trainer.archiver.job import archive_once
from wherenext.trainer.run import run_once

logger = logging.getLogger(__name__)
_SOON_SECONDS = 15 * 60


def run_archiver(settings: Settings) -> dict[str, Any]:
    async def once() -> dict[str, Any]:
        async with aclosing(open_log(settings)) as log:
            return await archive_once(settings, log)

    return asyncio.run(once())


def keep_archiving(settings: Settings) -> None:
    def step() -> float:
        print(json.dumps(run_archiver(settings)), flush=True)
        return settings.archive_every_hours * 3600

    _repeat(step)


def keep_training(settings: Settings) -> None:
    """The last run's time is kept in the model store, so restarts neither skip nor add runs."""
    # Answers come first on a shared machine, where torch's idle threads must not spin either.
    os.nice(10)
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    models, interval = ModelStore(settings.models), settings.train_every_hours * 3600

    def step() -> float:
        if last := models.report(LAST_RUN):
            pause = min(interval, _SOON_SECONDS) if last["lacks_a_model"] else interval
            if (left := last["time_micros"] / clock.SECOND + pause - time.time()) > 0:
                return float(left)
        started, report = clock.now(), run_once(settings, only_due=True)
        has_model = {task: bool(models.deployment(task).live) for task in DEFAULT_MODELS}
        lacks = not all(has_model[task] for task in report["tasks"]) or not report["tasks"]
        models.write_report(LAST_RUN, {"time_micros": started, "lacks_a_model": lacks, **report})
        print(json.dumps(report), flush=True)
        return 0

    _repeat(step)


def _repeat(step: Callable[[], float]) -> None:
    """`step` returns the seconds until its next turn."""
    while True:
        try:
            pause = step()
        except Exception:
            logger.exception("the run failed, and will be tried again")
            pause = _SOON_SECONDS
        time.sleep(pause)
