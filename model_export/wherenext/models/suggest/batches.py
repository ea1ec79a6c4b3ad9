"""Turns queries into training batches for a Suggest model."""

import numpy as np
import torch
from torch import Tensor

from wherenext.common.arrays import Ints
from wherenext.models.networks.base import Model, tensors
from wherenext.models.suggest.timeline import Searches
from wherenext.models.training.sampled_softmax import SampledSoftmax
from wherenext.ranking.suggest.inputs import (
    QueryChoices,
    build_query_context,
    choice_distances,
    phrase_facts,
)


class QueryLessons:
    """Without a prefix: a prefix only narrows the choices that the same scores rank."""

    def __init__(
        self, searches: Searches, model: Model, labels: Ints, device: torch.device
    ) -> None:
        self._searches, self._model, self._device = searches, model, device
        searches.count_people(until=0)
        facts = phrase_facts(searches.book, searches.vocabulary, np.arange(len(searches.book)))
        popularity = (facts.searchers + facts.visitors + 0.5) * (facts.phrase > 0)
        self._softmax = SampledSoftmax(model, searches.book, facts, popularity, device)
        self._labels = self._softmax.learnable(searches, labels)

    def __len__(self) -> int:
        return len(self._labels)

    def loss(self, examples: Ints, random: np.random.Generator) -> Tensor:
        searches, device, labels = self._searches, self._device, self._labels[examples]
        searches.count_people(until=0)  # validation moves the counts forward
        context = build_query_context(list(map(searches.search, labels.tolist())), searches.book)
        draw = self._softmax.draw(context.own_row, searches.rows[labels], random)
        distances = choice_distances(searches.book, context, draw.rows)
        km, ahead = (torch.from_numpy(array).to(device) for array in distances)
        choices = QueryChoices(
            draw.own_vector, draw.candidate_vector, km, ahead, km * 0, draw.allowed
        )
        return self._model.loss(tensors(context, device), choices, draw.weights, draw.answers)
