"""What HCA-RNN is measured against."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wherenext.models.data.timeline import TRAIN
from wherenext.models.networks.base import Config
from wherenext.models.networks.counts import (
    TransitionCounts,
    column,
    decayed_by_hour,
    popularity_and_number,
    weighted_counts,
)
from wherenext.models.networks.layers import at_slots, grouped_matmul
from wherenext.models.suggest.phrase_encoder import PhraseEncoderModel, RnnConfig, SuggestModel
from wherenext.models.suggest.timeline import QueryTimeline
from wherenext.ranking.suggest.inputs import (
    PhraseFeatures,
    SuggestChoices,
    SuggestContext,
    phrase_features,
)
from wherenext.ranking.vocabulary import Vocabulary

_FLAT_STEPS = 30


class MostPopular(SuggestModel):
    def encode(self, features: PhraseFeatures[Tensor]) -> Tensor:
        return popularity_and_number(
            torch.maximum(features.searchers, features.visitors), features.phrase
        )

    def scores(self, context: SuggestContext[Tensor], choices: SuggestChoices[Tensor]) -> Tensor:
        return column(choices, 0).log()


class OwnHistory(MostPopular):
    def scores(self, context: SuggestContext[Tensor], choices: SuggestChoices[Tensor]) -> Tensor:
        return weighted_counts(context, choices, decayed_by_hour(context)).log()


class QueryTransitions(MostPopular):
    """What everyone searched for after the user's previous query."""

    def __init__(self, vocabulary: Vocabulary, config: Config) -> None:
        super().__init__(vocabulary, config)
        self.transitions = TransitionCounts(vocabulary.size("phrases"))

    def calibrate(self, timeline: QueryTimeline) -> None:
        rows, labels = np.arange(len(timeline.phrases)), timeline.labels(TRAIN)
        numbers = phrase_features(timeline.phrases, timeline.vocabulary, rows).phrase[timeline.rows]
        self.transitions.count(numbers[labels - 1], numbers[labels])

    def scores(self, context: SuggestContext[Tensor], choices: SuggestChoices[Tensor]) -> Tensor:
        return torch.log(
            self.transitions(choices) + weighted_counts(context, choices, context.visit_age * 0)
        )


class FlatRnn(PhraseEncoderModel):
    """One GRU over the latest queries, with no sessions, attention, context or pointer."""

    config_type = RnnConfig

    def __init__(self, vocabulary: Vocabulary, config: RnnConfig) -> None:
        super().__init__(vocabulary, config)
        self.gru = nn.GRU(config.width, config.width, batch_first=True)
        self.query_proj = nn.Linear(config.width, config.width)

    def scores(self, context: SuggestContext[Tensor], choices: SuggestChoices[Tensor]) -> Tensor:
        oldest_first = torch.arange(_FLAT_STEPS - 1, -1, -1, device=context.idle.device)
        slots = (context.visit_slot + 1) * context.visit_real
        # As floats, because CUDA has no Pad for integers.
        slots = F.pad(slots.float(), (0, _FLAT_STEPS))[:, oldest_first].long()
        steps = at_slots(F.pad(choices.own_vector, (0, 0, 1, 0)), slots)
        query = self.query_proj(self.gru(steps)[0][:, -1])[:, None]
        vectors = choices.own_vector, choices.candidate_vector
        return torch.cat([grouped_matmul(query, each)[:, 0] for each in vectors], 1)
