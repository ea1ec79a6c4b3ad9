"""Turns check-ins into training batches for a Recommend model."""

import math

import numpy as np
import torch
from torch import Tensor

from wherenext.common import clock
from wherenext.common.arrays import Ints
from wherenext.models.networks.base import Model, tensors
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.models.training.sampled_softmax import SampledSoftmax
from wherenext.ranking.recommend.inputs import (
    RecommendChoices,
    build_recommend_context,
    place_features,
)
from wherenext.ranking.recommend.request import RecommendInput

_TIMED_SHARE = 0.5
_LOG_WAIT_HOURS = math.log(1 / 60), math.log(24 * 30)


class RecommendBatches:
    def __init__(
        self, timeline: CheckInTimeline, model: Model, labels: Ints, device: torch.device
    ) -> None:
        self._timeline, self._model, self._device = timeline, model, device
        timeline.count_users(until=0)
        catalogue = timeline.catalogue
        features = place_features(catalogue, timeline.vocabulary, np.arange(len(catalogue)))
        # A place that no one has been to yet would only ever be learnt as a wrong answer.
        popularity = features.people * (features.place > 0)
        self._softmax = SampledSoftmax(model, catalogue, features, popularity, device)
        self._labels = self._softmax.learnable(timeline, labels)

    def __len__(self) -> int:
        return len(self._labels)

    def loss(self, examples: Ints, random: np.random.Generator) -> Tensor:
        timeline, device = self._timeline, self._device
        timeline.count_users(until=0)  # validation moves the counts forward
        labels = self._labels[examples]
        answers = timeline.rows[labels]
        context = build_recommend_context(self._requests(labels, random), timeline.catalogue)

        draw = self._softmax.draw(context.own_row, answers, random)
        points = torch.from_numpy(timeline.catalogue.points[draw.rows]).to(device)
        choices = RecommendChoices(draw.own_vector, draw.candidate_vector, points, draw.allowed)
        return self._model.loss(tensors(context, device), choices, draw.weights, draw.answers)

    def _requests(self, labels: Ints, random: np.random.Generator) -> list[RecommendInput]:
        """Half ask "where at that time"; the rest "from now on", after some time or none.

        The wait is drawn without regard to the label, so that it cannot leak the label's time. As
        in serving, it says only that there has been no check-in since.
        """
        times = self._timeline.times
        waits = np.exp(random.uniform(*_LOG_WAIT_HOURS, len(labels))) * clock.HOUR
        asked = times[labels - 1] + waits.astype(np.int64) * (random.random(len(labels)) < 0.5)
        timed = (random.random(len(labels)) < _TIMED_SHARE) | (asked > times[labels])
        requests = list(map(self._timeline.request, labels.tolist(), timed.tolist()))
        for request, time in zip(requests, asked.tolist(), strict=True):
            if not request.timed:
                request.time = time
        return requests
