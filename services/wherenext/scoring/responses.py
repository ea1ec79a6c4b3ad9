"""Turns a ranking into responses: each place's details, whether it is open, and a reason."""

from collections.abc import Sequence

import numpy as np

from wherenext.common import geo
from wherenext.domain.place_fields import shown_fields
from wherenext.ranking.base import Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.opening_table import IS_OPEN
from wherenext.ranking.recommend.reasons import in_words, reasons
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.v1.recommender_pb2 import RecommendedPlace, RecommendResponse
from wherenext.v1.resources_pb2 import Place

_CARDS_BYTES, _ENTRY_BYTES = 32 << 20, 200


class ResponseWriter:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        # Emptied when full: an LRU is slower to read.
        self._cards: dict[int, tuple[Place, bytes]] = {}
        self._cards_bytes = 0

    def write(
        self, requests: Sequence[RecommendInput], ranking: Ranking
    ) -> list[RecommendResponse]:
        catalogue, here, rows = self._catalogue, ranking.context.here, ranking.rows
        meters = geo.surface_meters(catalogue.points[rows], here[:, None]).round()
        meters[~here.any(1)] = np.nan
        states = schedules = catalogue.schedules[rows]
        if schedules.any():
            minutes = catalogue.local_minutes(rows, np.array([each.time for each in requests]))
            states = catalogue.opening.states(schedules, minutes)
        facts = reasons(catalogue, ranking, meters, states)
        columns = rows, np.exp(ranking.log_scores), meters, states, *facts

        responses = []
        lines = zip(*(column.tolist() for column in columns), strict=True)
        for request, line in zip(requests, lines, strict=True):
            response = RecommendResponse()
            add = response.places.add
            entries = zip(range(request.limit), *line, strict=False)
            for _, row, score, distance, state, reason, number, is_near in entries:
                if not row:
                    break
                entry = add()
                entry.MergeFromString(self._card(row))
                entry.score, entry.reason = score, in_words(reason, number, is_near)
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
