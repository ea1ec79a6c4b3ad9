"""Place models that only count. Popularity breaks their ties, since ties count against a model."""

import numpy as np
import torch
from torch import Tensor

from wherenext.models.data.timeline import TRAIN
from wherenext.models.networks.base import Config, Model
from wherenext.models.networks.counts import (
    Followers,
    column,
    decayed_by_hour,
    popularity_and_number,
    ranks,
    tally,
)
from wherenext.models.networks.layers import earlier, squared_km
from wherenext.models.recommend.timeline import Visits
from wherenext.ranking.base import nearby_appeal
from wherenext.ranking.recommend.inputs import Choices, Context, PlaceFacts, place_facts
from wherenext.ranking.vocabulary import Vocabulary


class Counter(Model):
    def encode(self, facts: PlaceFacts[Tensor]) -> Tensor:
        return popularity_and_number(facts.people, facts.place)


class Popular(Counter):
    def forward(self, context: Context[Tensor], choices: Choices[Tensor]) -> Tensor:
        return column(choices, 0).log()


class PopularNearby(Counter):
    def forward(self, context: Context[Tensor], choices: Choices[Tensor]) -> Tensor:
        points = context.own_point, choices.candidate_point
        km = torch.cat([squared_km(context.here[:, None], p)[:, 0] for p in points], 1).sqrt()
        appeal: Tensor = nearby_appeal(column(choices, 0), km)
        return appeal.log()


class OwnCounts(Counter):
    def forward(self, context: Context[Tensor], choices: Choices[Tensor]) -> Tensor:
        return tally(context, choices, 1 - 1e-3 * ranks(context)).log()


class DecayedCounts(Counter):
    def forward(self, context: Context[Tensor], choices: Choices[Tensor]) -> Tensor:
        return tally(context, choices, decayed_by_hour(context)).log()


class Markov(Counter):
    """What followed the current place: for this user, then for everyone."""

    def __init__(self, vocabulary: Vocabulary, config: Config) -> None:
        super().__init__(vocabulary, config)
        self.followers = Followers(vocabulary.size("places"))

    def calibrate(self, history: Visits) -> None:
        rows, labels = np.arange(len(history.catalogue)), history.labels(TRAIN)
        numbers = place_facts(history.catalogue, history.vocabulary, rows).place[history.rows]
        self.followers.count(numbers[labels - 1], numbers[labels])

    def forward(self, context: Context[Tensor], choices: Choices[Tensor]) -> Tensor:
        followed = (earlier(context.visit_slot + 1) == 1) & earlier(
            context.visit_real.float()
        ).bool()
        own = tally(context, choices, followed.float() + 0.02)
        return torch.log(own + self.followers(choices))
