"""Runs a place model over the live catalogue."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from wherenext.common.arrays import Array, Ints
from wherenext.ranking.base import Network, Ranking, Vectors, rank
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.candidates import Candidates
from wherenext.ranking.recommend.inputs import Choices, Context, build_context, place_facts
from wherenext.ranking.recommend.request import Question
from wherenext.ranking.vocabulary import Vocabulary


class Ranker:
    def __init__(
        self, network: Network, vocabulary: Vocabulary, catalogue: Catalogue, pool: Candidates
    ) -> None:
        self.vocabulary = vocabulary
        self._network, self._catalogue, self._candidates = network, catalogue, pool
        self._vectors = Vectors(network, catalogue, partial(place_facts, catalogue, vocabulary))

    def rank(self, questions: Sequence[Question]) -> Ranking:
        return rank(self._network, *self.inputs(questions), max(q.limit for q in questions))

    def inputs(self, questions: Sequence[Question]) -> tuple[Context[Array], Choices[Array], Ints]:
        context = build_context(questions, self._catalogue)
        rows, allowed = self._candidates.choose(questions, context.here, context.own_row)
        return context, Choices(**self.gathered(context, rows), allowed=allowed), rows

    def gathered(self, context: Context[Array], rows: Ints) -> dict[str, Any]:
        points, layout = self._catalogue.points, self._catalogue.layout
        return self._vectors.of_choices(context.own_row, rows) | {
            "candidate_point": self._network.take("points", points, layout, rows)
        }
