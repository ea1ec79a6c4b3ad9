"""Recommend's part of the scoring pipeline, and BatchRecommend."""

from collections.abc import Iterable, Sequence
from functools import partial

from wherenext.domain.kinds import CHECK_INS, INTERACTIONS, QUERIES
from wherenext.errors import InvalidInput
from wherenext.ranking.base import Network, Ranker, Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.place_groups import PlaceGroups
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.cues import read_cues
from wherenext.ranking.recommend.fallback import RecommendFallback
from wherenext.ranking.recommend.lists import ListMaker
from wherenext.ranking.recommend.ranker import RecommendRanker
from wherenext.ranking.recommend.reasons import Reasons
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.recommend.steering import Steering
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.place_search import PlaceSearch
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle
from wherenext.scoring.list_requests import recommend_input
from wherenext.scoring.pipeline import Call, Pipeline, TaskAdapter
from wherenext.scoring.requests import check_request, until_of
from wherenext.scoring.responses import ResponseWriter
from wherenext.scoring.window_reader import Windows
from wherenext.v1 import recommender_pb2 as api

MAX_BATCH_REQUESTS = 1000

RecommendPipeline = Pipeline[api.RecommendRequest, RecommendInput, api.RecommendResponse]


class RecommendAdapter(TaskAdapter[api.RecommendRequest, RecommendInput, api.RecommendResponse]):
    kind, request_type = CHECK_INS, api.RecommendRequest
    reads = CHECK_INS, INTERACTIONS, QUERIES

    def __init__(self, catalogue: Catalogue, search: PlaceSearch | None = None) -> None:
        """`search` lets it share Suggest's index."""
        self._catalogue, self._candidates = catalogue, RecommendCandidates(catalogue)
        self._search = search or PlaceSearch(PhraseCatalogue(catalogue))
        self.groups = PlaceGroups(catalogue, self._candidates.spatial_index)
        self._steering = Steering(catalogue, self.groups, self._search)
        self.bare_fallback = RecommendFallback(catalogue, self._candidates.spatial_index)
        self.fallback = self._served(self.bare_fallback)
        self.writer, self.reasons = ResponseWriter(catalogue), Reasons(catalogue)

    def ranker(self, network: Network, vocabulary: Vocabulary) -> ListMaker:
        return self._served(RecommendRanker(network, vocabulary, self._catalogue, self._candidates))

    def _served(self, ranker: Ranker[RecommendInput]) -> ListMaker:
        pull = partial(self._steering.pull, getattr(ranker, "learnt_kinds", ()))
        return ListMaker(self._catalogue, ranker, pull)

    def input_of(self, request: api.RecommendRequest, windows: Windows, now: int) -> RecommendInput:
        catalogue, until = self._catalogue, until_of(request)
        asked = recommend_input(request, windows, catalogue, now)
        past = asked.history, asked.interactions, windows[INTERACTIONS], windows[QUERIES]
        asked.cues = read_cues(catalogue, self._search, *past, asked.now, until)
        if not asked.here and not len(asked.history.rows):  # they could be anywhere
            locations = (search.location for search in asked.cues.searches if search.location)
            asked.here = next(map(catalogue.position, locations), None)
        return asked

    def has_past_for(self, asked: RecommendInput, ranker: Ranker[RecommendInput]) -> bool:
        inner = ranker.ranker if isinstance(ranker, ListMaker) else ranker
        return isinstance(inner, RecommendRanker) and inner.knows(asked)

    def identify(self, call: Call[RecommendInput], bundle: Bundle) -> None:
        # What a model learnt about someone is not used once they have been deleted.
        if call.windows[CHECK_INS].deletion_micros <= bundle.manifest.deletions_through_micros:
            call.input.user = bundle.vocabulary.user(call.user_hash)

    def respond(
        self, calls: Sequence[Call[RecommendInput]], ranking: Ranking
    ) -> list[api.RecommendResponse]:
        return self.writer.write([call.input for call in calls], ranking, self.reasons.personal)

    def item_ids(self, response: api.RecommendResponse) -> Iterable[str]:
        return (place.place_id for place in response.places)


async def batch_recommend(
    pipeline: RecommendPipeline, batch: api.BatchRecommendRequest
) -> api.BatchRecommendResponse:
    if len(batch.requests) > MAX_BATCH_REQUESTS:
        raise InvalidInput(f"requests may have {MAX_BATCH_REQUESTS} entries at most")
    responses, valid = {}, {}
    for index, request in enumerate(batch.requests):
        try:
            check_request(request)
            valid[index] = request
        except InvalidInput as error:
            responses[index] = api.RecommendResponse(error=str(error))
    responses.update(zip(valid, await pipeline.answer_all(list(valid.values())), strict=True))
    return api.BatchRecommendResponse(responses=map(responses.__getitem__, sorted(responses)))
