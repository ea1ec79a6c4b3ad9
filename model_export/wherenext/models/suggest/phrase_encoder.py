"""What the Suggest models share, above all the encoder of phrases."""

from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from wherenext.domain.text import TOKEN_BUCKETS
from wherenext.models.networks.base import Config, Model
from wherenext.models.networks.layers import embedding, feature_count, id_dropout, mlp
from wherenext.ranking.suggest.inputs import PhraseFeatures, SuggestChoices, SuggestContext
from wherenext.ranking.vocabulary import Vocabulary


class RnnConfig(Config):
    epochs: int = Field(5, ge=1)
    least_steps: int = 600
    weight_decay: float = 0.1
    averaging: float = 0.2
    sampled: int = 600

    width: int = Field(48, ge=1)
    event_width: int = Field(32, ge=1)
    dropout: float = Field(0.5, ge=0, lt=1)
    id_dropout: float = Field(0.3, ge=0, le=1)


class PopularityFeatures(NamedTuple):
    """(P)"""

    log_searchers: Tensor
    log_visitors: Tensor
    is_unknown: Tensor  # to the model's vocabulary


class SuggestModel(Model):
    """Its `scores` order the phrases within each kind of match."""

    def scores(self, context: SuggestContext[Tensor], choices: SuggestChoices[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, context: SuggestContext[Tensor], choices: SuggestChoices[Tensor]) -> Tensor:
        return self.scores(context, choices) - choices.choice_penalty


class PhraseEncoderModel(SuggestModel):
    """Reads a phrase through its words and trigrams, its id, its category and its popularity."""

    def __init__(self, vocabulary: Vocabulary, config: RnnConfig) -> None:
        super().__init__(vocabulary, config)
        d = config.width
        self.token = embedding(TOKEN_BUCKETS, d)
        self.phrase = embedding(vocabulary.size("phrases"), d)
        self.category = embedding(vocabulary.size("phrases"), d)
        self.popularity_mlp = mlp(feature_count(PopularityFeatures), 16, d)
        self.dropout = nn.Dropout(config.dropout)

    def encode(self, features: PhraseFeatures[Tensor]) -> Tensor:
        phrase = id_dropout(features.phrase, self.config.id_dropout, self.training)
        mask = (features.tokens > 0).float()  # (P, TOKENS)
        text = (mask[:, None] @ self.token(features.tokens))[:, 0] / (mask.sum(1, keepdim=True) + 1)
        popularity = PopularityFeatures(
            log_searchers=features.searchers.log1p() / 2 - 1,
            log_visitors=features.visitors.log1p() / 2 - 1,
            is_unknown=(phrase == 0).float(),
        )
        x: Tensor = self.dropout(self.phrase(phrase) + text) + self.category(features.category)
        x += self.popularity_mlp(torch.stack(popularity, 1)) / 10
        return x  # (P, d)
