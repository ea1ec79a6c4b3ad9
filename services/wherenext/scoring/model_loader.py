"""Keeps a router's models as the model store says, with no restart and no failed call."""

import asyncio
import logging
import time

from wherenext.errors import WherenextError
from wherenext.ranking.onnx import open_network
from wherenext.registry.bundle import TaskName
from wherenext.registry.model_store import ModelStore
from wherenext.scoring.routing import ModelVariant, Router

logger = logging.getLogger(__name__)
_RETRY_SECONDS = 30


class ModelLoader:
    def __init__(self, task: TaskName, models: ModelStore, router: Router, device: str) -> None:
        self._device = device
        self._task, self._models, self._router = task, models, router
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
            # A replica that starts on a bad bundle takes the one that the others are still serving.
            for version in state.history[:-4:-1]:
                if live := await self._arm(version):
                    break
            # With no await since it was warmed: `rebuild` reaches only the arms that are in place.
            router.live = live or (router.live if state.history else router.fallback)
            trial = await self._arm(state.trial) if state.trial else None
            router.trial, router.share = (trial, state.share) if trial else (router.fallback, 0)

    async def _arm(self, version: str) -> ModelVariant | None:
        router = self._router
        for arm in (router.live, router.trial, router.control):
            if arm.version == version:
                return arm
        if time.monotonic() < self._refused.get(version, 0):
            return None
        try:
            bundle = await asyncio.to_thread(self._models.open, self._task, version)
            return router.warm(
                ModelVariant(
                    version,
                    await asyncio.to_thread(open_network, bundle.graphs, self._device),
                    bundle,
                )
            )
        except Exception as error:  # whatever is wrong with it, the old one still serves
            self._refuse(version, error)
            return None

    def _refuse(self, name: str, error: Exception) -> None:
        if time.monotonic() >= self._refused.get(name, 0):
            logger.error("refused %s: %s", name, error)
            self._refused[name] = time.monotonic() + _RETRY_SECONDS
