"""Keeps a router's models as the model store says, with no restart and no failed call."""

import asyncio
import logging
import time
from typing import Generic

from wherenext.domain.kinds import TaskName
from wherenext.errors import WherenextError
from wherenext.ranking.onnx import open_network
from wherenext.registry.model_store import ModelStore
from wherenext.scoring.routing import Input, ModelVariant, Router

logger = logging.getLogger(__name__)
_RETRY_SECONDS = 30
_VERSIONS_TRIED = 3


class ModelLoader(Generic[Input]):
    def __init__(
        self, task: TaskName, models: ModelStore, router: Router[Input], device: str
    ) -> None:
        self._task, self._models, self._router, self._device = task, models, router, device
        self._refused: dict[str, float] = {}  # when to try each again
        self._lock = asyncio.Lock()

    async def refresh(self) -> None:
        async with self._lock:
            try:
                state = await asyncio.to_thread(self._models.deployment, self._task)
            except WherenextError as error:
                self._refuse("the model store", error)
                return
            router, live = self._router, None
            # If the live bundle is bad, running replicas keep the one before. A new one does too.
            for version in reversed(state.history[-_VERSIONS_TRIED:]):
                if live := await self._variant(version):
                    break
            router.live = live or (router.live if state.history else router.fallback)
            trial = await self._variant(state.trial) if state.trial else None
            router.trial, router.share = (trial, state.share) if trial else (router.fallback, 0)

    async def _variant(self, version: str) -> ModelVariant[Input] | None:
        router = self._router
        for variant in (router.live, router.trial, router.control):
            if variant.version == version:
                return variant
        if time.monotonic() < self._refused.get(version, 0):
            return None
        try:
            bundle = await asyncio.to_thread(self._models.open, self._task, version)
            network = await asyncio.to_thread(open_network, bundle.graphs, self._device)
            return router.variant(version, network, bundle)
        except Exception as error:  # whatever is wrong with it, the old one still serves
            self._refuse(version, error)
            return None

    def _refuse(self, name: str, error: Exception) -> None:
        if time.monotonic() >= self._refused.get(name, 0):
            logger.error("refused %s: %s", name, error)
            self._refused[name] = time.monotonic() + _RETRY_SECONDS
