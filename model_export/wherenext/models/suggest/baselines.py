"""What the query model is measured against."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wherenext.models.data.timeline import TRAIN
from wherenext.models.networks.base import Config
from wherenext.models.networks.counts import (
    Followers,
    column,
    decayed_by_hour,
    popularity_and_number,
    tally,
)
from wherenext.models.networks.layers import at_slots, per_group
from wherenext.models.suggest.phrase_encoder import QueryModel, RnnConfig, TextModel
from wherenext.models.suggest.timeline import Searches
from wherenext.ranking.suggest.inputs import PhraseFacts, QueryChoices, QueryContext, phrase_facts
from wherenext.ranking.vocabulary import Vocabulary

_FLAT_STEPS = 30


class MostPopular(QueryModel):
    def encode(self, facts: PhraseFacts[Tensor]) -> Tensor:
        return popularity_and_number(torch.maximum(facts.searchers, facts.visitors), facts.phrase)

    def scores(self, context: QueryContext[Tensor], choices: QueryChoices[Tensor]) -> Tensor:
        return column(choices, 0).log()


class OwnHistory(MostPopular):
    def scores(self, context: QueryContext[Tensor], choices: QueryChoices[Tensor]) -> Tensor:
        return tally(context, choices, decayed_by_hour(context)).log()


class PreviousFollowers(MostPopular):
    """What everyone searched for after the user's previous query."""

    def __init__(self, vocabulary: Vocabulary, config: Config) -> None:
        super().__init__(vocabulary, config)
        self.followers = Followers(vocabulary.size("phrases"))

    def calibrate(self, history: Searches) -> None:
        rows, labels = np.arange(len(history.book)), history.labels(TRAIN)
        numbers = phrase_facts(history.book, history.vocabulary, rows).phrase[history.rows]
        self.followers.count(numbers[labels - 1], numbers[labels])

    def scores(self, context: QueryContext[Tensor], choices: QueryChoices[Tensor]) -> Tensor:
        return torch.log(self.followers(choices) + tally(context, choices, context.visit_age * 0))


class FlatRnn(TextModel):
    """One GRU over the latest queries, with no sessions, attention, context or pointer."""

    config_type = RnnConfig

    def __init__(self, vocabulary: Vocabulary, config: RnnConfig) -> None:
        super().__init__(vocabulary, config)
        self.gru = nn.GRU(config.width, config.width, batch_first=True)
        self.wish = nn.Linear(config.width, config.width)

    def scores(self, context: QueryContext[Tensor], choices: QueryChoices[Tensor]) -> Tensor:
        oldest_first = torch.arange(_FLAT_STEPS - 1, -1, -1, device=context.idle.device)
        slots = F.pad((context.visit_slot + 1) * context.visit_real, (0, _FLAT_STEPS))[
            :, oldest_first
        ]
        steps = at_slots(F.pad(choices.own_vector, (0, 0, 1, 0)), slots)
        wish = self.wish(self.gru(steps)[0][:, -1])[:, None]
        vectors = choices.own_vector, choices.candidate_vector
        return torch.cat([per_group(wish, each)[:, 0] for each in vectors], 1)
