"""The scoring service: its handlers, kept up to date with the catalogue and the model store."""

import asyncio
import gc
from contextlib import aclosing
from typing import Any

from loky import cpu_count
from prometheus_client.registry import Collector

from wherenext.errors import Unavailable
from wherenext.process.lifecycle import running
from wherenext.process.probes import collecting, probe_server
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.onnx import require_device
from wherenext.registry.job_reports import JobMetrics
from wherenext.registry.model_store import ModelStore
from wherenext.scoring.catalogue_sync import CatalogueSync
from wherenext.scoring.impression_log import ImpressionLog
from wherenext.scoring.metrics import ScoringMetrics
from wherenext.scoring.model_loader import ModelLoader
from wherenext.scoring.recommend import Recommender
from wherenext.scoring.suggest import Suggester
from wherenext.scoring.window_reader import WindowReader
from wherenext.scoring.workers import supervise
from wherenext.settings import Settings
from wherenext.storage.log import Log
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.store import Store
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.transport.access.admission import AdmissionControl
from wherenext.transport.api import Handler, Handlers
from wherenext.transport.grpc_server import grpc_server


class Scoring:
    def __init__(self, settings: Settings, store: Store, log: Log) -> None:
        require_device(settings.device)
        self.ready = False
        catalogue, models = Catalogue(), ModelStore(settings.models)
        self._journal = journal = ImpressionLog(log, settings.served_sample)
        windows, device = WindowReader(store), settings.device
        recommender = Recommender(windows, catalogue, journal, device)
        suggester = Suggester(windows, catalogue, journal, device)
        self._follower = CatalogueSync(store, windows, catalogue, suggester.set_searcher_count)
        self._handlers = {**recommender.handlers(), **suggester.handlers()}
        self._lineups = (
            ModelLoader("recommend", models, recommender.router, device),
            ModelLoader("suggest", models, suggester.router, device),
        )
        self._poll_seconds = 1 if models.folder.is_local else 5
        routers = {"recommend": recommender.router, "suggest": suggester.router}
        self._collectors: list[Collector] = [ScoringMetrics(routers, catalogue, device)]
        if not settings.worker:
            self._collectors.append(JobMetrics(ModelStore(settings.models)))

    def handlers(self) -> Handlers:
        return {name: self._once_ready(handler) for name, handler in self._handlers.items()}

    async def catch_up(self) -> None:
        while not await self._follower.catch_up():
            await asyncio.sleep(0.1)
        await self._journal.flush()
        await self._refresh_models()
        self.ready = True

    async def run(self) -> None:
        await self.catch_up()
        with collecting(*self._collectors):
            async with running(self._follower.follow(), self._journal.run()):
                while True:
                    await asyncio.sleep(self._poll_seconds)
                    await self._refresh_models()

    async def _refresh_models(self) -> None:
        for lineup in self._lineups:
            await lineup.refresh()

    def _once_ready(self, handler: Handler) -> Handler:
        def call(request: Any) -> Any:
            if not self.ready:
                raise Unavailable("the catalogue is still loading: try again")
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
        admission = AdmissionControl(settings, scoring.handlers())
        is_listening = False
        async with probe_server(settings, lambda: is_listening):
            await scoring.catch_up()  # before it listens, or it would be given calls
            gc.freeze()  # or each full collection would walk the whole catalogue
            async with grpc_server(settings, settings.scoring_port, admission, lambda: True):
                is_listening = True
                await scoring.run()
