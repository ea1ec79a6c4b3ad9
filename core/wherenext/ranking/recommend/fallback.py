"""Ranks places by counting, for users with no history and for a system with no model."""

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Array, Floats, Ints
from wherenext.ranking.base import Network, nearby_appeal, top_by_counting, travel_penalty
from wherenext.ranking.recommend.inputs import Choices, Context, PlaceFacts


class Counting(Network):
    def encode(self, facts: PlaceFacts[Array]) -> Floats:
        return facts.people[:, None]

    def top(self, context: Context[Array], choices: Choices[Array], k: int) -> tuple[Floats, Ints]:
        here = context.here[:, None]
        # From the Earth's centre all places are equally far, which leaves their popularity.
        km = geo.chord_of_product((here @ choices.candidate_point.mT)[:, 0])
        appeal = nearby_appeal(choices.candidate_vector[..., 0], km)
        penalty = travel_penalty(np.hstack([geo.chord_km(context.own_point, here), km]))
        return top_by_counting(context, appeal, penalty, choices.allowed, k)
