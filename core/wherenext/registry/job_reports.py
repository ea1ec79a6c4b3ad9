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

# Each gauge's name, its key in the report, and its meaning.
_LIST_COUNTS = (
    ("served", "served", "Sampled lists of the last week."),
    ("followed", "followed", "Sampled lists of the last week that an event followed."),
    ("hit", "hits", "Followed lists that held the event."),
)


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
        report = self._models.report(HIT_RATES)
        for prefix, part, labels in (
            ("lists", "rates", ["task", "version"]),
            ("surface_lists", "surfaces", ["task", "version", "surface"]),
        ):
            for name, key, meaning in _LIST_COUNTS:
                gauge = Gauge(f"wherenext_{prefix}_{name}", meaning, labels=labels)
                for rate in report.get(part, []):
                    if key in rate:  # an earlier release did not count those served
                        gauge.add_metric([rate[label] for label in labels], rate[key])
                yield gauge
        yield _lifts(report.get("trials", []))


def _lifts(trials: list[dict[str, Any]]) -> Metric:
    gauge = Gauge(
        "wherenext_trial_lift",
        "A running trial's hit rate minus the live model's, and the ends of its 95% interval.",
        labels=["task", "version", "of", "value"],
    )
    for trial in trials:
        for each in trial["lifts"] if not trial["end_micros"] else ():
            for value in ("lift", "low", "high") if each["surface"] is None else ():
                gauge.add_metric([trial["task"], trial["version"], each["of"], value], each[value])
    return gauge
