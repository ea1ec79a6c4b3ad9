"""What a scoring process says of its models and its catalogue, worked out at each scrape."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from wherenext.common import clock
from wherenext.domain.kinds import TaskName
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.onnx import PROVIDERS
from wherenext.scoring.routing import Router


class ScoringMetrics(Collector):
    def __init__(
        self, routers: Mapping[TaskName, Router[Any]], catalogue: Catalogue, device: str
    ) -> None:
        self._routers, self._catalogue, self._provider = routers, catalogue, PROVIDERS[device]

    def describe(self) -> list[Metric]:
        return []

    def collect(self) -> Iterator[Metric]:
        now, labels = clock.now(), ["task", "version", "provider"]
        info = Gauge("wherenext_model_info", "The live model, and what runs it.", labels=labels)
        age = Gauge("wherenext_model_age_seconds", "Since it was trained.", labels=["task"])
        for task, router in self._routers.items():
            if bundle := router.live.bundle:
                info.add_metric([task, bundle.manifest.version, self._provider], 1)
                age.add_metric([task], (now - bundle.manifest.created_micros) / clock.SECOND)
        yield from (info, age)
        yield Gauge("wherenext_places", "Places in the catalogue.", len(self._catalogue.rows))
        if newest := self._catalogue.weather.newest:
            since = (now - newest) / clock.SECOND
            yield Gauge("wherenext_weather_age_seconds", "Of the newest observation.", since)
