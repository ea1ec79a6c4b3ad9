"""Ranks phrases by counting, for users with no history and for a system with no model."""

import numpy as np

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.ranking.base import Network, top_by_counting, travel_penalty
from wherenext.ranking.suggest.candidates import phrase_appeal
from wherenext.ranking.suggest.inputs import PhraseFacts, QueryChoices, QueryContext


class CountingPhrases(Network):
    """The fallback: the user's recent queries, then popular ones nearby."""

    def encode(self, facts: PhraseFacts[Array]) -> Floats:
        people: Floats = facts.searchers + facts.visitors
        return people[:, None]

    def top(
        self, context: QueryContext[Array], choices: QueryChoices[Array], k: int
    ) -> tuple[Floats, Ints]:
        km = choices.choice_km.astype(np.float64)
        appeal = phrase_appeal(choices.candidate_vector[..., 0], km[:, context.own_row.shape[1] :])
        penalty = travel_penalty(km) + choices.choice_penalty
        return top_by_counting(context, appeal, penalty, choices.allowed, k)
