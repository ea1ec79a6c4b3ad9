"""Ranks phrases by counting, for users with no history and for a system with no model."""

import numpy as np

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.ranking.base import Network, top_by_counting, travel_penalty
from wherenext.ranking.suggest.candidates import phrase_popularity
from wherenext.ranking.suggest.inputs import PhraseFeatures, SuggestChoices, SuggestContext


class SuggestFallback(Network):
    """The fallback: the user's recent queries, then popular ones nearby."""

    def encode(self, features: PhraseFeatures[Array]) -> Floats:
        user_count: Floats = features.searchers + features.visitors
        return user_count[:, None]

    def top(
        self, context: SuggestContext[Array], choices: SuggestChoices[Array], k: int
    ) -> tuple[Floats, Ints]:
        km = choices.choice_km.astype(np.float64)
        popularity = phrase_popularity(
            choices.candidate_vector[..., 0], km[:, context.own_row.shape[1] :]
        )
        penalty = travel_penalty(km) + choices.choice_penalty
        return top_by_counting(context, popularity, penalty, choices.allowed, k)
