"""Lets concurrent requests share one store read and one model run."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from prometheus_client import Counter, Histogram

from wherenext.errors import Overloaded
from wherenext.v1.recommender_pb2 import (
    SOURCE_FALLBACK,
    SOURCE_MODEL,
    RecommendResponse,
    SuggestResponse,
)

Request = TypeVar("Request")
Response = TypeVar("Response", bound=RecommendResponse | SuggestResponse)

SIZES = Histogram(
    "wherenext_batch_size",
    "Requests that shared a store read and a model run.",
    ["task"],
    buckets=(1, 2, 4, 8, 16, 32, 128, 1024),
)
ANSWERS = Counter("wherenext_answers", "Lists, by what made them.", ["task", "source"])

BATCH_SIZES = {"cpu": 32, "cuda": 1024}  # on a CPU, larger ones outgrow its cache
_TURNS_PER_CALL, _SLEEPS = 4, 2
_BATCHES_WAITING = 10  # about a tenth of a second
_ARRIVALS_PER_BATCH = 3  # batches' worth, at most, so that an overload cannot stop all answers


class Batcher(Generic[Request, Response]):
    """There is no timer: a batch is whatever arrived while the one before it ran."""

    def __init__(
        self,
        task: str,
        answer: Callable[[Sequence[Request]], Awaitable[list[Response]]],
        device: str = "cpu",
    ) -> None:
        self.size, self._last_size, self._arrivals = BATCH_SIZES[device], 1, 0
        self._answer: Callable[[Sequence[Request]], Awaitable[list[Response]]] = answer
        self._sizes = SIZES.labels(task)
        self._models, self._fallbacks = (ANSWERS.labels(task, s) for s in ("model", "fallback"))
        self._waiting: deque[tuple[Request, asyncio.Future[Response]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def answer(self, requests: Sequence[Request]) -> list[Response]:
        responses = await self._answer(requests)
        sources = [response.source for response in responses]
        self._sizes.observe(len(requests))
        self._fallbacks.inc(sources.count(SOURCE_FALLBACK))
        self._models.inc(sources.count(SOURCE_MODEL))
        return responses

    def submit(self, request: Request) -> "asyncio.Future[Response]":
        self._arrivals += 1
        if len(self._waiting) >= _BATCHES_WAITING * self.size:
            raise Overloaded
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Response] = loop.create_future()
        self._waiting.append((request, future))
        if self._worker is None or self._worker.done():
            self._worker = loop.create_task(self._work())
        return future

    async def _work(self) -> None:
        waiting = self._waiting
        while waiting:
            await self._admit_arrivals()
            batch: list[tuple[Request, asyncio.Future[Response]]] = []
            while waiting and len(batch) < self.size:
                if not (entry := waiting.popleft())[1].done():  # a caller that gave up cancels it
                    batch.append(entry)
            if batch:
                await self._run(*zip(*batch, strict=True))

    async def _admit_arrivals(self) -> None:
        """Yields until the calls that are already queued in gRPC have reached us.

        gRPC hands them over one at a time, a few turns of the event loop apart, and its own thread
        must run in between. So a busy server sleeps briefly, with `time.sleep` because the loop's
        timers take a millisecond at least. A lone request never waits.
        """
        idle_turns, first = 0, self._arrivals
        # It goes on past a full batch, because only a call that has reached us can be refused.
        while (before := self._arrivals) - first < _ARRIVALS_PER_BATCH * self.size:
            if idle_turns and idle_turns % _TURNS_PER_CALL == 0:
                is_alone = max(len(self._waiting), self._last_size) == 1
                if is_alone or idle_turns > _SLEEPS * _TURNS_PER_CALL:
                    break
                if len(self._waiting) < self.size:
                    time.sleep(1e-5)
                else:  # sleeping would now delay a full batch
                    os.sched_yield()
            await asyncio.sleep(0)
            idle_turns = idle_turns + 1 if self._arrivals == before else 0
        self._last_size = len(self._waiting)

    async def _run(
        self, requests: Sequence[Request], futures: "Sequence[asyncio.Future[Response]]"
    ) -> None:
        try:
            for future, response in zip(futures, await self.answer(requests), strict=True):
                if not future.done():
                    future.set_result(response)
        except Exception as error:
            if len(requests) > 1:  # one by one, so that only the culprit fails
                for request, future in zip(requests, futures, strict=True):
                    await self._run([request], [future])
            elif not futures[0].done():
                futures[0].set_exception(error)
