"""Suggest's part of the scoring pipeline."""

from collections.abc import Iterable, Sequence

import numpy as np

from wherenext.common.arrays import Floats
from wherenext.domain.kinds import QUERIES
from wherenext.domain.text import fold, tidy
from wherenext.ranking.base import Network, Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.fallback import SuggestFallback
from wherenext.ranking.suggest.ranker import SuggestRanker
from wherenext.ranking.suggest.request import SuggestInput, query_text
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.scoring.pipeline import Call, TaskAdapter
from wherenext.scoring.requests import suggest_input
from wherenext.v1.recommender_pb2 import SuggestRequest, SuggestResponse
from wherenext.v1.state_pb2 import StoredWindow

MAX_PRIVATE_PHRASES = 500_000


class SuggestAdapter(TaskAdapter[SuggestRequest, SuggestInput, SuggestResponse]):
    kind, request_type, fallback = QUERIES, SuggestRequest, SuggestFallback()

    def __init__(self, catalogue: Catalogue) -> None:
        self._phrases, self._private_phrases = PhraseCatalogue(catalogue), 0

    def set_searcher_count(self, text: str, user_count: int) -> None:
        self._phrases.set_searcher_count(text, user_count)

    def set_banned(self, text: str, is_banned: bool) -> None:
        self._phrases.set_banned(text, is_banned)

    def refresh(self) -> bool:
        """Each query in a window that is read takes a row, so they are all dropped now and then."""
        if is_full := self._private_phrases > MAX_PRIVATE_PHRASES:
            public, banned = self._phrases.searched, self._phrases.banned
            self._phrases, self._private_phrases = PhraseCatalogue(self._phrases.catalogue), 0
            for text, user_count in public.items():
                self.set_searcher_count(text, user_count)
            for text in banned:
                self.set_banned(text, True)
        self._phrases.follow_catalogue()
        return is_full

    def ranker(self, network: Network, vocabulary: Vocabulary) -> SuggestRanker:
        return SuggestRanker(network, vocabulary, self._phrases)

    def input_of(self, request: SuggestRequest, window: StoredWindow, now: int) -> SuggestInput:
        known = len(self._phrases)
        asked = suggest_input(request, window, self._phrases, now)
        self._private_phrases += len(self._phrases) - known
        return asked

    def respond(
        self, calls: Sequence[Call[SuggestInput]], ranking: Ranking
    ) -> list[SuggestResponse]:
        rows, scores = ranking.rows.tolist(), np.exp(ranking.log_scores).tolist()
        return list(map(self._response, calls, rows, scores, ranking.context.here))

    def item_ids(self, response: SuggestResponse) -> Iterable[str]:
        return (fold(suggestion.text) for suggestion in response.suggestions)

    def _response(
        self, call: Call[SuggestInput], rows: list[int], scores: list[float], here: Floats
    ) -> SuggestResponse:
        phrases, response = self._phrases, SuggestResponse()
        for row, score in zip(filter(None, rows[: call.input.limit]), scores, strict=False):
            if place_row := phrases.nearest_place(row, here):
                place = phrases.catalogue.places[place_row]
                response.suggestions.add(
                    text=place.name, score=score, place_id=place.place_id, location=place.location
                )
            else:
                key = phrases.keys[row]
                texts = map(query_text, call.window.subjects)
                own = (tidy(text) for text in texts if fold(text) == key)
                text = phrases.public_spelling(row) or next(own, key)
                response.suggestions.add(text=text, score=score)
        return response
