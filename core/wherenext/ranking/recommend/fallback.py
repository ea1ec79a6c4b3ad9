"""Ranks places by counting, for users with no history and for a system with no model."""

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Array, Floats, Ints
from wherenext.ranking.base import Network, nearby_popularity, top_by_counting, travel_penalty
from wherenext.ranking.recommend.inputs import PlaceFeatures, RecommendChoices, RecommendContext


class RecommendFallback(Network):
    def encode(self, features: PlaceFeatures[Array]) -> Floats:
        return features.people[:, None]

    def top(
        self, context: RecommendContext[Array], choices: RecommendChoices[Array], k: int
    ) -> tuple[Floats, Ints]:
        here = context.here[:, None]
        # From the Earth's centre all places are equally far, which leaves their popularity.
        km = geo.chord_of_product((here @ choices.candidate_point.mT)[:, 0])
        popularity = nearby_popularity(choices.candidate_vector[..., 0], km)
        penalty = travel_penalty(np.hstack([geo.chord_km(context.own_point, here), km]))
        return top_by_counting(context, popularity, penalty, choices.allowed, k)
