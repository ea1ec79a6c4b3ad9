"""Turns a ranking into responses: each place's details, whether it is open, and a reason."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Array, Floats, Ints
from wherenext.domain.place_fields import shown_fields
from wherenext.ranking.base import Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.opening_table import IS_OPEN
from wherenext.ranking.recommend.reason_codes import Reason, stated
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.v1.recommender_pb2 import RecommendedPlace, RecommendResponse
from wherenext.v1.resources_pb2 import Place

_CARDS_BYTES, _ENTRY_BYTES = 32 << 20, 200
_UNKNOWN = (np.nan,) * 3

# Takes the rows (B, k), their distances and their opening states.
Explain = Callable[[Sequence[RecommendInput], Ints, Floats, Array], list[list[Reason]]]


class ResponseWriter:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        # Emptied when full: an LRU is slower to read.
        self._cards: dict[int, tuple[Place, bytes]] = {}
        self._cards_bytes = 0

    def write(
        self, requests: Sequence[RecommendInput], ranking: Ranking, explain: Explain
    ) -> list[RecommendResponse]:
        catalogue, rows = self._catalogue, ranking.rows
        positions = np.array([request.position or _UNKNOWN for request in requests])
        meters = geo.surface_meters(catalogue.points[rows], positions[:, None]).round()
        states = schedules = catalogue.schedules[rows]
        if schedules.any():
            minutes = catalogue.local_minutes(rows, np.array([each.time for each in requests]))
            states = catalogue.opening.states(schedules, minutes)
        reasons = explain(requests, rows, meters, states)
        columns = rows, np.exp(ranking.log_scores), meters, states

        responses = []
        lines = zip(*(column.tolist() for column in columns), reasons, strict=True)
        for request, line in zip(requests, lines, strict=True):
            response = RecommendResponse()
            response.next_page_token, add = request.next_page_token, response.places.add
            response.list_id = request.page.list_id if request.page else ""
            for row, score, distance, state, reason in zip(*line, strict=True):
                if not row:
                    break
                entry = add()
                entry.MergeFromString(self._card(row) + _encoded(reason))
                entry.score = score
                if distance >= 0:
                    entry.distance_meters = distance
                if state:
                    entry.is_open = bool(IS_OPEN[state])
            responses.append(response)
        return responses

    def _card(self, row: int) -> bytes:
        """The catalogue's part of an entry. Parsing it is faster than setting its fields."""
        place, cached = self._catalogue.places[row], self._cards.get(row)
        if cached is None or cached[0] is not place:
            if self._cards_bytes > _CARDS_BYTES:
                self._cards.clear()
                self._cards_bytes = 0
            card = RecommendedPlace(**shown_fields(place)).SerializeToString()
            cached = self._cards[row] = place, card
            self._cards_bytes += _ENTRY_BYTES + len(card)
        return cached[1]


@lru_cache(maxsize=4096)
def _encoded(reason: Reason) -> bytes:
    words, code, arguments = stated(reason)
    entry = RecommendedPlace(reason=words, reason_code=code, reason_arguments=arguments)
    return entry.SerializeToString()
