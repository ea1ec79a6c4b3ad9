"""Recommend and BatchRecommend."""

import asyncio
from collections.abc import Sequence
from functools import partial

from wherenext.common import clock
from wherenext.domain.keys import CHECK_INS_PREFIX
from wherenext.domain.window import parse_window, user_hash
from wherenext.errors import InvalidInput, Overloaded
from wherenext.ranking.base import Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.fallback import RecommendFallback
from wherenext.ranking.recommend.ranker import RecommendRanker
from wherenext.scoring.batcher import Batcher
from wherenext.scoring.impression_log import ImpressionLog
from wherenext.scoring.requests import check_request, to_question
from wherenext.scoring.responses import ResponseWriter
from wherenext.scoring.routing import Router, answer_all
from wherenext.scoring.window_reader import WindowReader
from wherenext.transport.api import Handlers
from wherenext.v1 import recommender_pb2 as api

MAX_BATCH_REQUESTS = 1000
_MAX_BATCHED = 16_000  # requests of all batches under way: a few seconds' work


class Recommender:
    def __init__(
        self, windows: WindowReader, catalogue: Catalogue, journal: ImpressionLog, device: str
    ) -> None:
        self._windows, self._catalogue, self._journal = windows, catalogue, journal
        self._answers, self._batcher = (
            ResponseWriter(catalogue),
            Batcher("recommend", self._answer, device),
        )
        self._batched = 0
        self.router = Router(
            RecommendFallback(),
            partial(RecommendRanker, catalogue=catalogue, pool=RecommendCandidates(catalogue)),
            lambda: to_question(api.RecommendRequest(), parse_window(None), catalogue, clock.now()),
        )

    def handlers(self) -> Handlers:
        return {"Recommend": self.recommend, "BatchRecommend": self.batch_recommend}

    async def recommend(self, request: api.RecommendRequest) -> api.RecommendResponse:
        check_request(request)
        return await self._batcher.submit(request)

    async def batch_recommend(self, batch: api.BatchRecommendRequest) -> api.BatchRecommendResponse:
        if len(batch.requests) > MAX_BATCH_REQUESTS:
            raise InvalidInput(f"requests may have {MAX_BATCH_REQUESTS} entries at most")
        if self._batched > _MAX_BATCHED:
            raise Overloaded
        self._batched += len(batch.requests)
        try:
            return await self._answer_batch(batch)
        finally:
            self._batched -= len(batch.requests)

    async def _answer_batch(self, batch: api.BatchRecommendRequest) -> api.BatchRecommendResponse:
        responses, valid = [], {}
        for index, request in enumerate(batch.requests):
            responses.append(api.RecommendResponse())
            try:
                check_request(request)
                valid[index] = request
            except InvalidInput as error:
                responses[index].error = str(error)
        indices = list(valid)
        for start in range(0, len(indices), size := self._batcher.size):
            some = indices[start : start + size]
            for index, response in zip(
                some, await self._batcher.answer([valid[i] for i in some]), strict=True
            ):
                responses[index] = response
            await asyncio.sleep(0)  # unary calls need not wait for the whole batch
        return api.BatchRecommendResponse(responses=responses)

    async def _answer(
        self, requests: Sequence[api.RecommendRequest]
    ) -> list[api.RecommendResponse]:
        users = [user_hash(request.user_id) for request in requests]
        windows = await self._windows.read(CHECK_INS_PREFIX, users)
        now, questions, arms = clock.now(), [], []
        for request, user, window in zip(requests, users, windows, strict=True):
            questions.append(question := to_question(request, window, self._catalogue, now))
            arms.append(arm := self.router.arm_for(user, question))
            # What a model learnt about someone is not used once they have been deleted.
            if (
                arm.bundle
                and window.deletion_micros <= arm.bundle.manifest.deletions_through_micros
            ):
                question.user = arm.bundle.vocabulary.user(user)

        def write(indices: list[int], ranking: Ranking) -> list[api.RecommendResponse]:
            return self._answers.write([questions[index] for index in indices], ranking)

        responses = answer_all(questions, arms, write)
        for request, user, response in zip(requests, users, responses, strict=True):
            if self._journal.wants(user, request):
                shown = (place.place_id for place in response.places)
                self._journal.note(user, False, response.model_version, shown)
        return responses
