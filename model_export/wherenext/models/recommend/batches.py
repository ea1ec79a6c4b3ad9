"""Turns check-ins into training batches for a place model."""

import math

import numpy as np
import torch
from torch import Tensor

from wherenext.common import clock
from wherenext.common.arrays import Ints
from wherenext.models.networks.base import Model, tensors
from wherenext.models.recommend.timeline import Visits
from wherenext.models.training.sampled_softmax import SampledSoftmax
from wherenext.ranking.recommend.inputs import Choices, build_context, place_facts
from wherenext.ranking.recommend.request import Question

_TIMED_SHARE = 0.5
_LOG_WAIT_HOURS = math.log(1 / 60), math.log(24 * 30)


class PlaceLessons:
    def __init__(self, visits: Visits, model: Model, labels: Ints, device: torch.device) -> None:
        self._visits, self._model, self._device = visits, model, device
        visits.count_people(until=0)
        catalogue = visits.catalogue
        facts = place_facts(catalogue, visits.vocabulary, np.arange(len(catalogue)))
        # A place that no one has been to yet would only ever be learnt as a wrong answer.
        popularity = facts.people * (facts.place > 0)
        self._softmax = SampledSoftmax(model, catalogue, facts, popularity, device)
        self._labels = self._softmax.learnable(visits, labels)

    def __len__(self) -> int:
        return len(self._labels)

    def loss(self, examples: Ints, random: np.random.Generator) -> Tensor:
        visits, device = self._visits, self._device
        visits.count_people(until=0)  # validation moves the counts forward
        labels = self._labels[examples]
        answers = visits.rows[labels]
        context = build_context(self._questions(labels, random), visits.catalogue)

        draw = self._softmax.draw(context.own_row, answers, random)
        points = torch.from_numpy(visits.catalogue.points[draw.rows]).to(device)
        choices = Choices(draw.own_vector, draw.candidate_vector, points, draw.allowed)
        return self._model.loss(tensors(context, device), choices, draw.weights, draw.answers)

    def _questions(self, labels: Ints, random: np.random.Generator) -> list[Question]:
        """Half ask "where at that time"; the rest "from now on", after some time or none.

        The wait is drawn without regard to the label, so it tells only what it would in serving:
        that there has been no check-in yet.
        """
        times = self._visits.times
        waits = np.exp(random.uniform(*_LOG_WAIT_HOURS, len(labels))) * clock.HOUR
        asked = times[labels - 1] + waits.astype(np.int64) * (random.random(len(labels)) < 0.5)
        timed = (random.random(len(labels)) < _TIMED_SHARE) | (asked > times[labels])
        questions = list(map(self._visits.question, labels.tolist(), timed.tolist()))
        for question, time in zip(questions, asked.tolist(), strict=True):
            if not question.timed:
                question.time = time
        return questions
