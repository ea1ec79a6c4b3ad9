"""Turns check-ins into training batches for a Recommend model."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wherenext.common import clock
from wherenext.common.arrays import Bools, Floats, Ints
from wherenext.models.networks.base import Model, tensors
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.models.training.sampled_softmax import SampledSoftmax
from wherenext.ranking.recommend.crowd_inputs import CrowdInputs
from wherenext.ranking.recommend.inputs import (
    RecommendChoices,
    build_recommend_context,
    place_features,
)
from wherenext.ranking.recommend.mixed_history import kind_numbers
from wherenext.ranking.recommend.request import RecommendInput

_TIMED_SHARE = 0.5
_EARLY_SHARE = 0.15  # of the timed ones, those asked well ahead, with an older crowd
_UNVISITED_SHARE = 0.15  # at most this many such candidates for each visited one
_LOG_WAIT_HOURS = math.log(1 / 60), math.log(24 * 30)


class RecommendBatches:
    def __init__(
        self, timeline: CheckInTimeline, model: Model, labels: Ints, device: torch.device
    ) -> None:
        self._timeline, self._model, self._device = timeline, model, device
        timeline.count_users(until=0)
        catalogue = timeline.catalogue
        features = place_features(catalogue, timeline.vocabulary, np.arange(len(catalogue)))
        self._kind_numbers = kind_numbers(timeline.vocabulary)
        self._crowd = CrowdInputs(catalogue, timeline.vocabulary) if model.reads_crowd else None
        popularity = _popularity(timeline, features.place > 0, model.reads_crowd)
        self._softmax = SampledSoftmax(model, catalogue, features, popularity, device)
        self._labels = self._softmax.learnable(timeline, labels)

    def __len__(self) -> int:
        return len(self._labels)

    def loss(self, examples: Ints, random: np.random.Generator) -> Tensor:
        timeline, device = self._timeline, self._device
        timeline.count_users(until=0)  # validation moves the counts forward
        labels = self._labels[examples]
        answers = timeline.rows[labels]
        requests = self._requests(labels, random)
        context = build_recommend_context(requests, timeline.catalogue, self._kind_numbers)
        context.is_aside[:] = ~timeline.is_target[labels]

        draw = self._softmax.draw(context.own_row, answers, random)
        points = torch.from_numpy(timeline.catalogue.points[draw.rows]).to(device)
        choices: Any
        choices = RecommendChoices(draw.own_vector, draw.candidate_vector, points, draw.allowed)
        if self._crowd:
            choices = tensors(self._crowd.added_to(choices, requests, context, draw.rows), device)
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
        is_early = random.random(len(labels)) < _EARLY_SHARE
        for request, time, early, latest in zip(
            requests, asked.tolist(), is_early, times[labels].tolist(), strict=True
        ):
            if not request.timed:
                request.time = time
            if not request.timed or early:
                request.now = min(time + 1, latest)
        return requests


def _popularity(timeline: CheckInTimeline, is_known: Bools, reads_crowd: bool) -> Floats:
    """A place that no one has been to yet can only be learnt as a wrong answer, so it is left out.

    But a model that reads the crowd meets each place before its first visitor does. It must learn
    how seldom such places are chosen, so a few of those that never are join its candidates.
    """
    people: Floats = (timeline.people_in_training() * is_known).astype(np.float64)
    others = timeline.catalogue.public[: len(people)] & (people == 0)
    if reads_crowd and others.any():
        people[others] = min(_UNVISITED_SHARE * np.sqrt(people).sum() / others.sum(), 1) ** 2
    return people
