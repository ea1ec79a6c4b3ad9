"""Answers Related. It has no model to route to, so it does not go through the pipeline."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from wherenext.common import clock
from wherenext.domain.kinds import CHECK_INS, INTERACTIONS
from wherenext.domain.validation import check_id
from wherenext.domain.window import user_hash
from wherenext.errors import InvalidInput, NotFound
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.lists import ListMaker
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.related.onward import Onward
from wherenext.ranking.related.reasons import related_reasons
from wherenext.ranking.related.similar import Similar
from wherenext.ranking.related.visible import may_see
from wherenext.registry.deployment import RELATED
from wherenext.scoring.batcher import Batcher
from wherenext.scoring.impression_log import ImpressionLog
from wherenext.scoring.list_requests import recommend_input
from wherenext.scoring.recommend import RecommendAdapter
from wherenext.scoring.requests import check_request
from wherenext.scoring.window_reader import NO_WINDOWS, WindowReader, Windows
from wherenext.v1.recommender_pb2 import RecommendResponse, RelatedRequest, RelatedResponse

NEXT, SIMILAR = "next", "similar"
_NO_SUCH_PLACE = "there is no such place"


class RelatedLists:
    def __init__(self, catalogue: Catalogue, recommend: RecommendAdapter) -> None:
        """It shares Recommend's pools and caches."""
        self._catalogue, self._writer, self._reasons = (
            catalogue,
            recommend.writer,
            recommend.reasons,
        )
        onward = Onward(catalogue, recommend.bare_fallback)
        similar = Similar(catalogue, recommend.groups)
        self._relations = {
            NEXT: (ListMaker(catalogue, onward, onward.pull), onward.reasons),
            SIMILAR: (ListMaker(catalogue, similar), similar.reasons),
        }

    def answer(
        self, requests: Sequence[RelatedRequest], windows: Sequence[Windows], now: int
    ) -> list[RecommendResponse]:
        """For checked requests. As in BatchRecommend, one that is refused has an `error`."""
        inputs = [self._input(*each, now) for each in zip(requests, windows, strict=True)]
        responses: dict[int, RecommendResponse] = {}
        for relation, (ranker, links) in self._relations.items():
            asked = {
                position: each
                for position, each in enumerate(inputs)
                if each and _relation(requests[position]) == relation
            }
            if some := list(asked.values()):
                explain = partial(related_reasons, self._reasons, links)
                written = self._writer.write(some, ranker.rank(some), explain)
                responses.update(zip(asked, written, strict=True))
        refused = RecommendResponse(error=_NO_SUCH_PLACE)
        return [responses.get(position, refused) for position in range(len(requests))]

    def _input(self, request: RelatedRequest, windows: Windows, now: int) -> RecommendInput | None:
        """None for a place that is unknown, or that the user may not see."""
        catalogue, row = self._catalogue, self._catalogue.row_of(request.place_id)
        asked = recommend_input(request, windows, catalogue, now, subject=row)
        return asked if may_see(catalogue, asked.history, np.array([row]))[0] else None


class RelatedHandler:
    def __init__(
        self, lists: RelatedLists, windows: WindowReader, impressions: ImpressionLog
    ) -> None:
        self._lists, self._windows, self._impressions = lists, windows, impressions
        self._batcher = Batcher(RELATED, self._run)

    async def answer(self, request: RelatedRequest) -> RelatedResponse:
        check_id("place_id", request.place_id)
        if _relation(request) not in (NEXT, SIMILAR):
            raise InvalidInput(f'relation must be "{NEXT}" or "{SIMILAR}"')
        check_request(request)
        found = await self._batcher.submit(request)
        if found.error:
            raise NotFound(found.error)
        response = RelatedResponse(
            places=found.places, next_page_token=found.next_page_token, list_id=found.list_id
        )
        if request.user_id and self._impressions.wants(user := user_hash(request.user_id), request):
            listed = (place.place_id for place in response.places)
            surface = request.surface or RELATED
            self._impressions.note(user, CHECK_INS, surface, response.list_id, RELATED, listed)
        return response

    async def _run(self, requests: Sequence[RelatedRequest]) -> list[RecommendResponse]:
        users = [user_hash(request.user_id) for request in requests if request.user_id]
        found = iter(await self._windows.read((CHECK_INS, INTERACTIONS), users) if users else ())
        windows = [next(found) if request.user_id else NO_WINDOWS for request in requests]
        return self._lists.answer(requests, windows, clock.now())


def _relation(request: RelatedRequest) -> str:
    return request.relation.lower() or NEXT
