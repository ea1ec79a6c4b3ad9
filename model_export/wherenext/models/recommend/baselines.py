"""Place models that only count. Popularity breaks their ties, since ties count against a model."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from wherenext.models.data.timeline import TRAIN
from wherenext.models.networks.base import Config, Model
from wherenext.models.networks.counts import (
    TransitionCounts,
    column,
    decayed_by_hour,
    popularity_and_number,
    ranks,
    weighted_counts,
)
from wherenext.models.networks.layers import previous, squared_km
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.ranking.base import nearby_popularity
from wherenext.ranking.recommend.inputs import (
    PlaceFeatures,
    RecommendChoices,
    RecommendContext,
    place_features,
)
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.ranking.votes import VoteRule, event_votes


class Counter(Model):
    def encode(self, features: PlaceFeatures[Tensor]) -> Tensor:
        return popularity_and_number(features.people, features.place)


class Popular(Counter):
    def forward(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        return column(choices, 0).log()


class PopularNearby(Counter):
    def forward(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        return _nearby_popularity(context, choices).log()


class OwnCounts(Counter):
    def forward(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        return weighted_counts(context, choices, 1 - 1e-3 * ranks(context)).log()


class DecayedCounts(Counter):
    def forward(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        return weighted_counts(context, choices, decayed_by_hour(context)).log()


class TunedConfig(Config):
    """The fields of a VoteRule. The defaults were chosen on NYC's validation labels."""

    decay: float = Field(0.985, gt=0, le=1)
    followed: float = Field(5, ge=0)
    hour_sharpness: float = Field(6, ge=0)
    other_hours: float = Field(0.1, ge=0)
    other_days: float = Field(0.6, ge=0)


class TunedCounts(Counter):
    """The user's visits vote by age, hour, day and what they followed. Then what is near."""

    config_type = TunedConfig

    def forward(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        rule = VoteRule._make(getattr(self.config, name) for name in VoteRule._fields)
        votes = weighted_counts(context, choices, event_votes(context, rule, torch))
        return torch.log(votes + 1e-3 * _nearby_popularity(context, choices))


class Markov(Counter):
    """What followed the current place: for this user, then for everyone."""

    def __init__(self, vocabulary: Vocabulary, config: Config) -> None:
        super().__init__(vocabulary, config)
        self.transitions = TransitionCounts(vocabulary.size("places"))

    def calibrate(self, timeline: CheckInTimeline) -> None:
        rows, labels = np.arange(len(timeline.catalogue)), timeline.labels(TRAIN)
        numbers = place_features(timeline.catalogue, timeline.vocabulary, rows).place[timeline.rows]
        self.transitions.count(numbers[labels - 1], numbers[labels])

    def forward(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        followed = (previous(context.visit_slot + 1) == 1) & previous(
            context.visit_real.float()
        ).bool()
        own = weighted_counts(context, choices, followed.float() + 0.02)
        return torch.log(own + self.transitions(choices))


def _nearby_popularity(
    context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
) -> Tensor:
    points = context.own_point, choices.candidate_point
    km = torch.cat([squared_km(context.here[:, None], p)[:, 0] for p in points], 1).sqrt()
    popularity: Tensor = nearby_popularity(column(choices, 0), km)
    return popularity
