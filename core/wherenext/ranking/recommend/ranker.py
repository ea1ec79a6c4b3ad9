"""Runs a Recommend model over the live catalogue."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from wherenext.common.arrays import Array, Ints
from wherenext.ranking.base import Network, Ranking, Vectors, rank
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.inputs import (
    RecommendChoices,
    RecommendContext,
    build_recommend_context,
    place_features,
)
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.vocabulary import Vocabulary


class RecommendRanker:
    def __init__(
        self,
        network: Network,
        vocabulary: Vocabulary,
        catalogue: Catalogue,
        pool: RecommendCandidates,
    ) -> None:
        self.vocabulary = vocabulary
        self._network, self._catalogue, self._candidates = network, catalogue, pool
        self._vectors = Vectors(network, catalogue, partial(place_features, catalogue, vocabulary))

    def rank(self, requests: Sequence[RecommendInput]) -> Ranking:
        return rank(self._network, *self.inputs(requests), max(q.limit for q in requests))

    def inputs(
        self, requests: Sequence[RecommendInput]
    ) -> tuple[RecommendContext[Array], RecommendChoices[Array], Ints]:
        context = build_recommend_context(requests, self._catalogue)
        rows, allowed = self._candidates.choose(requests, context.here, context.own_row)
        return context, RecommendChoices(**self.gathered(context, rows), allowed=allowed), rows

    def gathered(self, context: RecommendContext[Array], rows: Ints) -> dict[str, Any]:
        points, geometry_version = self._catalogue.points, self._catalogue.geometry_version
        return self._vectors.of_choices(context.own_row, rows) | {
            "candidate_point": self._network.take("points", points, geometry_version, rows)
        }
