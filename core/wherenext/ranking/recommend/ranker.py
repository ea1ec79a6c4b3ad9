"""Runs a Recommend model over the live catalogue."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from wherenext.common.arrays import Array, Ints
from wherenext.ranking.base import Network, Ranking, Vectors, rank
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.crowd_inputs import CrowdChoices, CrowdInputs
from wherenext.ranking.recommend.inputs import (
    RecommendChoices,
    RecommendContext,
    build_recommend_context,
    place_features,
)
from wherenext.ranking.recommend.mixed_history import kind_numbers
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
        self.learnt_kinds = frozenset(vocabulary.names.get("interactions", ()))
        self._kind_numbers = kind_numbers(vocabulary)
        self._crowd = CrowdInputs(catalogue, vocabulary) if network.reads_crowd else None

    def knows(self, request: RecommendInput) -> bool:
        """Whether the user has an event of a kind that the model has learnt."""
        kinds = request.interactions.kinds
        return bool(len(request.history.times) or self._kind_numbers[kinds].any())

    def rank(self, requests: Sequence[RecommendInput]) -> Ranking:
        return rank(self._network, *self.inputs(requests), max(q.limit for q in requests))

    def inputs(
        self, requests: Sequence[RecommendInput]
    ) -> tuple[RecommendContext[Array], RecommendChoices[Array] | CrowdChoices[Array], Ints]:
        context = build_recommend_context(requests, self._catalogue, self._kind_numbers)
        rows, allowed = self._candidates.choose(requests, context.here, context.own_row)
        choices = RecommendChoices(**self.gathered(context, rows), allowed=allowed)
        if self._crowd:
            return context, self._crowd.added_to(choices, requests, context, rows), rows
        return context, choices, rows

    def gathered(self, context: RecommendContext[Array], rows: Ints) -> dict[str, Any]:
        points, geometry_version = self._catalogue.points, self._catalogue.geometry_version
        return self._vectors.of_choices(context.own_row, rows) | {
            "candidate_point": self._network.take("points", points, geometry_version, rows)
        }
