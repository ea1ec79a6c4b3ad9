"""Suggest."""

from collections.abc import Sequence

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Floats
from wherenext.domain.keys import QUERIES_PREFIX
from wherenext.domain.text import fold, tidy
from wherenext.domain.window import parse_window, user_hash
from wherenext.ranking.base import Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.fallback import SuggestFallback
from wherenext.ranking.suggest.ranker import SuggestRanker
from wherenext.scoring.batcher import Batcher
from wherenext.scoring.impression_log import ImpressionLog
from wherenext.scoring.requests import check_request, to_search
from wherenext.scoring.routing import Router, answer_all
from wherenext.scoring.window_reader import WindowReader
from wherenext.transport.api import Handlers
from wherenext.v1.recommender_pb2 import SuggestRequest, SuggestResponse
from wherenext.v1.state_pb2 import StoredWindow

MAX_PRIVATE_PHRASES = 500_000


class Suggester:
    def __init__(
        self, windows: WindowReader, catalogue: Catalogue, journal: ImpressionLog, device: str
    ) -> None:
        self._windows, self._journal = windows, journal
        self._batcher = Batcher("suggest", self._answer, device)
        self._phrases, self._private_phrases = PhraseCatalogue(catalogue), 0
        self.router = Router(
            SuggestFallback(),
            lambda network, vocabulary: SuggestRanker(network, vocabulary, self._phrases),
            lambda: to_search(SuggestRequest(), parse_window(None), self._phrases, clock.now()),
        )

    def handlers(self) -> Handlers:
        return {"Suggest": self.suggest}

    def set_searcher_count(self, text: str, user_count: int) -> None:
        self._phrases.set_searcher_count(text, user_count)

    async def suggest(self, request: SuggestRequest) -> SuggestResponse:
        check_request(request)
        return await self._batcher.submit(request)

    async def _answer(self, requests: Sequence[SuggestRequest]) -> list[SuggestResponse]:
        users = [user_hash(request.user_id) for request in requests]
        windows = await self._windows.read(QUERIES_PREFIX, users)
        if self._private_phrases > MAX_PRIVATE_PHRASES:
            self._forget_private_phrases()
        phrases, now = self._phrases, clock.now()
        phrases.follow_catalogue()
        known = len(phrases)
        searches = [
            to_search(r, window, phrases, now) for r, window in zip(requests, windows, strict=True)
        ]
        self._private_phrases += len(phrases) - known

        def write(indices: list[int], ranking: Ranking) -> list[SuggestResponse]:
            lines = zip(
                ranking.rows.tolist(),
                np.exp(ranking.log_scores).tolist(),
                ranking.context.here,
                strict=True,
            )
            return [
                self._response(rows[: searches[index].limit], scores, here, windows[index])
                for index, (rows, scores, here) in zip(indices, lines, strict=True)
            ]

        responses = answer_all(searches, list(map(self.router.arm_for, users, searches)), write)
        for request, user, response in zip(requests, users, responses, strict=True):
            if self._journal.wants(user, request):
                shown = (fold(suggestion.text) for suggestion in response.suggestions)
                self._journal.note(user, True, response.model_version, shown)
        return responses

    def _response(
        self, rows: list[int], scores: list[float], here: Floats, window: StoredWindow
    ) -> SuggestResponse:
        phrases, response = self._phrases, SuggestResponse()
        for row, score in zip(filter(None, rows), scores, strict=False):
            if place_row := phrases.nearest_place(row, here):
                place = phrases.catalogue.places[place_row]
                response.suggestions.add(
                    text=place.name, score=score, place_id=place.place_id, location=place.location
                )
            else:
                key = phrases.keys[row]
                own = (tidy(text) for text in window.subjects if fold(text) == key)
                text = phrases.public_spelling(row) or next(own, key)
                response.suggestions.add(text=text, score=score)
        return response

    def _forget_private_phrases(self) -> None:
        """Every query read from a window takes a row, so the book would otherwise only grow."""
        phrases = PhraseCatalogue(self._phrases.catalogue)
        for text, user_count in self._phrases.searched.items():
            phrases.set_searcher_count(text, user_count)
        self._phrases, self._private_phrases = phrases, 0
        self.router.rebuild()
