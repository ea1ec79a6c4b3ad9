"""Turns a ranking into responses, with a reason for each place."""

from collections.abc import Sequence

import numpy as np

from wherenext.common import geo
from wherenext.domain.place_fields import shown_fields
from wherenext.ranking.base import Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.v1.recommender_pb2 import RecommendedPlace, RecommendResponse
from wherenext.v1.resources_pb2 import Place

_NEARBY_METERS = 2000
_POPULAR_FROM = 5  # visitors


class ResponseWriter:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._cards: dict[int, tuple[Place, bytes]] = {}

    def write(
        self, requests: Sequence[RecommendInput], ranking: Ranking
    ) -> list[RecommendResponse]:
        catalogue, context, rows = self._catalogue, ranking.context, ranking.rows
        meters = geo.surface_meters(catalogue.points[rows], context.here[:, None]).round()
        slots = np.where(context.visit_real, context.visit_slot, -1)
        visits = (slots[:, None] == ranking.columns[..., None]).sum(2)
        is_own = ranking.columns < context.own_row.shape[1]
        categories = catalogue.categories[rows]
        is_familiar = (context.own_category[:, None] == categories[..., None]).any(2)
        columns = (
            *(rows, np.exp(ranking.log_scores), meters, np.where(is_own, visits, -1)),
            *(
                is_familiar & (categories > 0),
                catalogue.visitor_count[rows] >= _POPULAR_FROM,
            ),
        )

        responses = []
        lines = zip(*(column.tolist() for column in columns), strict=True)
        has_position = np.any(context.here, axis=1).tolist()
        for request, located, line in zip(requests, has_position, lines, strict=True):
            response = RecommendResponse()
            add = response.places.add
            for _, row, score, distance, *facts in zip(range(request.limit), *line, strict=False):
                if not row:
                    break
                entry = add()
                entry.MergeFromString(self._card(row))
                entry.score = score
                if located:
                    entry.distance_meters = distance
                entry.reason = _reason(located and distance <= _NEARBY_METERS, *facts)
            responses.append(response)
        return responses

    def _card(self, row: int) -> bytes:
        """The catalogue's part of an entry. Parsing it is faster than setting four fields."""
        place, cached = self._catalogue.places[row], self._cards.get(row)
        if cached is None or cached[0] is not place:
            card = RecommendedPlace(**shown_fields(place))
            cached = self._cards[row] = place, card.SerializeToString()
        return cached[1]


def _reason(is_near: bool, visits: int, is_familiar: bool, is_popular: bool) -> str:
    """`visits` counts the window's: 0 for a remembered place, and -1 for any other."""
    if visits > 1:
        return f"{visits} of your latest check-ins were here"
    if visits >= 0:
        return "You have been here before"
    if is_familiar:
        return "Nearby, and a kind of place you go to" if is_near else "A kind of place you go to"
    if is_popular:
        return "Popular nearby" if is_near else "Popular"
    return "Nearby" if is_near else "Few people have been here yet"
