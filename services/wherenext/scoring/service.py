"""The scoring service: its handlers, kept up to date with the catalogue and the model store."""

import asyncio
import gc
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from loky import cpu_count
from prometheus_client.registry import Collector

from wherenext.domain.kinds import TaskName
from wherenext.errors import Unavailable
from wherenext.process.lifecycle import forever, running
from wherenext.process.probes import InBackground, collecting, probe_server
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.onnx import require_device
from wherenext.registry.job_reports import JobMetrics
from wherenext.registry.model_store import ModelStore
from wherenext.scoring.catalogue_sync import CatalogueSync
from wherenext.scoring.impression_log import ImpressionLog
from wherenext.scoring.metrics import ScoringMetrics
from wherenext.scoring.model_loader import ModelLoader
from wherenext.scoring.pipeline import Pipeline
from wherenext.scoring.recommend import RecommendAdapter, batch_recommend
from wherenext.scoring.related import RelatedHandler, RelatedLists
from wherenext.scoring.routing import Router
from wherenext.scoring.suggest import SuggestAdapter
from wherenext.scoring.window_reader import WindowReader
from wherenext.scoring.withdrawals import Withdrawals
from wherenext.scoring.workers import supervise
from wherenext.settings import Settings
from wherenext.storage.log import Log
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.store import Store
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.transport.access.admission import AdmissionControl
from wherenext.transport.api import Handler, Handlers
from wherenext.transport.grpc_server import grpc_server

MAX_ITEMS_UNDER_WAY = {"BatchRecommend": 16_000}  # a few seconds' work for one process
_FIRST_MODELS_SECONDS = 30


class Scoring:
    def __init__(self, settings: Settings, store: Store, log: Log) -> None:
        require_device(device := settings.device)
        self.ready = asyncio.Event()
        catalogue, models, windows = Catalogue(), ModelStore(settings.models), WindowReader(store)
        self._impressions = impressions = ImpressionLog(log, settings.served_sample)
        suggest_adapter = SuggestAdapter(catalogue)
        adapter = RecommendAdapter(catalogue, suggest_adapter.place_search)
        recommend = Pipeline(adapter, windows, impressions, device)
        related = RelatedLists(catalogue, adapter)
        suggest = Pipeline(suggest_adapter, windows, impressions, device)
        self._handlers: Handlers = {
            "Recommend": recommend.answer,
            "BatchRecommend": partial(batch_recommend, recommend),
            "Related": RelatedHandler(related, windows, impressions).answer,
            "Suggest": suggest.answer,
        }
        self._pipelines = recommend, suggest
        routers: dict[TaskName, Router[Any]] = {
            pipeline.task: pipeline.router for pipeline in self._pipelines
        }
        self._sync = CatalogueSync(store, windows, catalogue, suggest_adapter)
        self.withdrawals = Withdrawals(log, catalogue, self._sync)
        self._loaders = [ModelLoader(task, models, routers[task], device) for task in routers]
        self._poll_seconds = 1 if models.folder.is_local else 5
        self._collectors: list[Collector] = [ScoringMetrics(routers, catalogue, device)]
        if not settings.worker:  # one process reports for the jobs, or sums would count them twice
            self._collectors.append(InBackground(JobMetrics(ModelStore(settings.models))))

    def handlers(self) -> Handlers:
        return {name: self._once_ready(handler) for name, handler in self._handlers.items()}

    async def catch_up(self) -> None:
        while not await self._sync.catch_up():
            await asyncio.sleep(0.1)
        for pipeline in self._pipelines:
            pipeline.warm_up()
        await self._impressions.flush()
        with suppress(TimeoutError):  # the fallback answers until the model store does
            async with asyncio.timeout(_FIRST_MODELS_SECONDS):
                await self._refresh_models()
        self.ready.set()

    async def run(self) -> None:
        await self.catch_up()
        with collecting(*self._collectors):
            async with running(
                self._sync.follow(), self.withdrawals.follow(), self._impressions.run()
            ):
                while True:
                    await asyncio.sleep(self._poll_seconds)
                    await self._refresh_models()

    async def _refresh_models(self) -> None:
        for loader in self._loaders:
            await loader.refresh()

    def _once_ready(self, handler: Handler) -> Handler:
        def call(request: Any) -> Any:
            if not self.ready.is_set():
                raise Unavailable("the catalogue is still loading: try again")
            if not self.withdrawals.are_known:  # it might show what has been hidden meanwhile
                raise Unavailable("scoring can reach neither the store nor the log: try again")
            return handler(request)

        return call


async def serve(settings: Settings) -> None:
    workers = settings.scoring_workers or cpu_count()
    if workers > 1 and settings.worker is None:
        require_device(settings.device)
        await supervise(settings, workers)
        return
    async with aclosing(ValkeyStore(settings)) as store, aclosing(KafkaLog(settings)) as log:
        scoring = Scoring(settings, store, log)
        admission = AdmissionControl(settings, scoring.handlers(), MAX_ITEMS_UNDER_WAY)
        is_listening = False
        async with (
            probe_server(settings, lambda: is_listening and scoring.withdrawals.are_known),
            running(scoring.run()),
        ):
            await scoring.ready.wait()  # before listening, or it would be sent calls
            gc.freeze()  # spares each full collection a walk over the catalogue
            async with grpc_server(settings, settings.scoring_port, admission, lambda: True):
                is_listening = True
                await forever()
