"""A softmax over the user's own items and a sample of the rest, whatever their number."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from wherenext.common.arrays import Floats, Ints
from wherenext.models.networks.base import Model, tensors
from wherenext.ranking.base import Items, allowed_choices


class Draw(NamedTuple):
    rows: Ints  # (1, C) the candidates
    own_vector: Tensor
    candidate_vector: Tensor
    allowed: Tensor
    weights: Tensor  # as Model.loss takes them
    answers: Tensor  # (B) columns


class SampledSoftmax:
    """`features` and `popularity` cover every row. An item of popularity 0 is never a candidate."""

    def __init__(
        self, model: Model, items: Items, features: Any, popularity: Floats, device: torch.device
    ) -> None:
        self._model, self._items, self._features, self._device = model, items, features, device
        weights = items.public[: len(popularity)] * popularity.astype(np.float64) ** 0.5
        self._chances = (weights > 0).astype(np.float64)
        if 0 < model.config.sampled < self._chances.sum():
            self._chances = np.minimum(weights * model.config.sampled / weights.sum(), 1)

    def learnable(self, timeline: Any, labels: Ints) -> Ints:
        """The labels that the privacy rule would have let a model give at the time."""
        rows = timeline.rows[labels]
        kept = (self._chances[rows] > 0) & timeline.was_public[labels]
        for index in np.flatnonzero(~kept & self._items.shown[rows]):
            kept[index] = rows[index] in timeline.history(labels[index]).rows
        return labels.compress(kept)

    def draw(self, own_rows: Ints, answers: Ints, random: np.random.Generator) -> Draw:
        chances = self._chances.copy()
        chances[answers] = 1
        rows = np.flatnonzero(chances)
        rows = rows[random.random(len(rows)) < chances[rows]]
        is_own, own = own_rows == answers[:, None], own_rows.shape[1]
        needed = np.union1d(own_rows, rows)
        features = self._features._make(column[needed] for column in self._features)
        vectors = self._model.encode(tensors(features, self._device))
        at_own, at_rows, *rest = (
            torch.from_numpy(array).to(self._device)
            for array in (
                needed.searchsorted(own_rows),
                needed.searchsorted(rows)[None],
                allowed_choices(self._items, own_rows, rows[None]),
                # A candidate stands for 1 / chance of them, which keeps the softmax's sum unbiased.
                np.concatenate([np.zeros(own), -np.log(chances[rows])]).astype(np.float32),
                np.where(is_own.any(1), is_own.argmax(1), own + rows.searchsorted(answers)),
            )
        )
        # `embedding` is indexing with a deterministic gradient.
        return Draw(rows[None], F.embedding(at_own, vectors), F.embedding(at_rows, vectors), *rest)
