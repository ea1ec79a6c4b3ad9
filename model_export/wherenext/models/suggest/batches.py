"""Turns queries into training batches for a Suggest model."""

import numpy as np
import torch
from torch import Tensor

from wherenext.common.arrays import Ints
from wherenext.models.networks.base import Model, tensors
from wherenext.models.suggest.timeline import QueryTimeline
from wherenext.models.training.sampled_softmax import SampledSoftmax
from wherenext.ranking.suggest.inputs import (
    SuggestChoices,
    build_suggest_context,
    choice_distances,
    phrase_features,
)


class SuggestBatches:
    """Without a prefix: a prefix only narrows the choices that the same scores rank."""

    def __init__(
        self, timeline: QueryTimeline, model: Model, labels: Ints, device: torch.device
    ) -> None:
        self._timeline, self._model, self._device = timeline, model, device
        timeline.count_users(until=0)
        features = phrase_features(
            timeline.phrases, timeline.vocabulary, np.arange(len(timeline.phrases))
        )
        popularity = (features.searchers + features.visitors + 0.5) * (features.phrase > 0)
        self._softmax = SampledSoftmax(model, timeline.phrases, features, popularity, device)
        self._labels = self._softmax.learnable(timeline, labels)

    def __len__(self) -> int:
        return len(self._labels)

    def loss(self, examples: Ints, random: np.random.Generator) -> Tensor:
        timeline, device, labels = self._timeline, self._device, self._labels[examples]
        timeline.count_users(until=0)  # validation moves the counts forward
        context = build_suggest_context(
            list(map(timeline.request, labels.tolist())), timeline.phrases
        )
        draw = self._softmax.draw(context.own_row, timeline.rows[labels], random)
        distances = choice_distances(timeline.phrases, context, draw.rows)
        km, ahead = (torch.from_numpy(array).to(device) for array in distances)
        choices = SuggestChoices(
            draw.own_vector, draw.candidate_vector, km, ahead, km * 0, draw.allowed
        )
        return self._model.loss(tensors(context, device), choices, draw.weights, draw.answers)
