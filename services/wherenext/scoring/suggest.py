"""Suggest's part of the scoring pipeline."""

from collections.abc import Iterable, Sequence

import numpy as np

from wherenext.common.arrays import Floats
from wherenext.domain.interactions import DISMISS
from wherenext.domain.kinds import INTERACTIONS, QUERIES
from wherenext.domain.text import fold, tidy
from wherenext.ranking.base import Network, Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.past import marked_rows
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.dismissals import dismissals
from wherenext.ranking.suggest.fallback import SuggestFallback
from wherenext.ranking.suggest.own_phrases import FIRST_PRIVATE_ROW, QueryReader
from wherenext.ranking.suggest.place_search import PlaceSearch
from wherenext.ranking.suggest.ranker import SuggestRanker
from wherenext.ranking.suggest.request import SuggestInput
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.scoring.pipeline import Call, TaskAdapter
from wherenext.scoring.requests import suggest_input
from wherenext.scoring.window_reader import Windows
from wherenext.v1.recommender_pb2 import SuggestRequest, SuggestResponse


class SuggestAdapter(TaskAdapter[SuggestRequest, SuggestInput, SuggestResponse]):
    kind, request_type = QUERIES, SuggestRequest
    reads = QUERIES, INTERACTIONS

    def __init__(self, catalogue: Catalogue) -> None:
        self._phrases = PhraseCatalogue(catalogue)
        self.fallback = SuggestFallback(self._phrases)
        self._reader, self.place_search = QueryReader(self._phrases), PlaceSearch(self._phrases)

    def set_searcher_count(self, text: str, user_count: int) -> None:
        self._phrases.set_searcher_count(text, user_count)

    def set_banned(self, text: str, is_banned: bool) -> None:
        self._phrases.set_banned(text, is_banned)

    def refresh(self) -> None:
        self._phrases.follow_catalogue()

    def warm_up(self) -> None:
        self._phrases.warm_up()

    def ranker(self, network: Network, vocabulary: Vocabulary) -> SuggestRanker:
        self.warm_up()
        return SuggestRanker(network, vocabulary, self._phrases)

    def input_of(self, request: SuggestRequest, windows: Windows, now: int) -> SuggestInput:
        asked = suggest_input(request, windows[QUERIES], self._reader, now)
        dismissed = marked_rows(windows[INTERACTIONS], self._phrases.catalogue, DISMISS)
        asked.dismissed = dismissals(self._phrases, dismissed)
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
            if place_row := phrases.nearest_place(row, here, call.input.dismissed.places):
                place = phrases.catalogue.places[place_row]
                response.suggestions.add(
                    text=place.name, score=score, place_id=place.place_id, location=place.location
                )
            else:
                response.suggestions.add(text=self._spelling(call.input, row), score=score)
        return response

    def _spelling(self, asked: SuggestInput, row: int) -> str:
        """The public one, or else the user's own, or else the folded form."""
        if row < FIRST_PRIVATE_ROW and (public := self._phrases.public_spelling(row)):
            return public
        return tidy(asked.own[row].text) if row in asked.own else self._phrases.keys[row]
