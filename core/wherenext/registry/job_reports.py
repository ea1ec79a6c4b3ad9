"""How the archiver's and the trainer's runs ended, kept in the model store.

A job that has exited cannot be scraped, so the scoring service reports these for it.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from wherenext.common import clock
from wherenext.errors import WherenextError
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.model_store import HIT_RATES, JOB_REPORTS, ModelStore


@contextmanager
def reported(models: ModelStore, job: str) -> Iterator[dict[str, Any]]:
    """The block may add figures. A killed run writes nothing, and shows as an ageing success."""
    name, figures = JOB_REPORTS[job], {"succeeded_micros": clock.now()}
    try:
        yield figures
    except Exception:
        with suppress(WherenextError):
            models.write_report(name, models.report(name) | {"failed": True})
        raise
    models.write_report(name, {"failed": False} | figures)


class JobMetrics(Collector):
    def __init__(self, models: ModelStore) -> None:
        self._models = models

    def describe(self) -> list[Metric]:
        return []  # without this, registering would call `collect` and read the store

    def collect(self) -> Iterator[Metric]:
        with suppress(WherenextError):  # the other metrics matter more
            yield from self._runs()
            yield from self._decisions()
            yield from self._hit_rates()

    def _runs(self) -> Iterator[Metric]:
        failed = Gauge("wherenext_job_failed", "1 if the last run failed.", labels=["name"])
        age = Gauge(
            "wherenext_job_success_age_seconds", "Since the last good run began.", labels=["name"]
        )
        for job, name in JOB_REPORTS.items():
            if report := self._models.report(name):
                failed.add_metric([job], report["failed"])
            if "succeeded_micros" in report:
                age.add_metric([job], (since := clock.now() - report["succeeded_micros"]) / 1e6)
            if "gaps" in report:
                yield Gauge(
                    "wherenext_archive_gaps",
                    "Runs of records that were lost before they were archived.",
                    report["gaps"],
                )
                yield Gauge(
                    "wherenext_archive_retention_used_ratio",
                    "The wait for the archive, over the log's retention. At 1, records are lost.",
                    since * report["retention_used_a_micro"],
                )
        yield from (failed, age)

    def _decisions(self) -> Iterator[Metric]:
        counts = Gauge(
            "wherenext_trainer_candidates", "Candidates ever judged.", labels=["task", "outcome"]
        )
        for task in DEFAULT_MODELS:
            actions = [decision.action for decision in self._models.decisions(task)]
            for outcome in ("won", "held back"):
                counts.add_metric([task, outcome], actions.count(outcome))
        yield counts

    def _hit_rates(self) -> Iterator[Metric]:
        rates = self._models.report(HIT_RATES).get("rates", [])
        for name, key, meaning in (
            ("followed", "followed", "Sampled lists of the last week that an event followed."),
            ("hit", "hits", "Those of them that held the event."),
        ):
            gauge = Gauge(f"wherenext_lists_{name}", meaning, labels=["task", "version"])
            for rate in rates:
                gauge.add_metric([rate["task"], rate["version"]], rate[key])
            yield gauge
