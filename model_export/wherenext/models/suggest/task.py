"""Suggest, for training and evaluation. Ranks come through the served matcher and its rules."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch

from wherenext.common.arrays import Floats, Ints
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import TaskName
from wherenext.domain.unverified import unmarked
from wherenext.models.data.timeline import Split
from wherenext.models.networks.base import Model
from wherenext.models.suggest import baselines
from wherenext.models.suggest.batches import SuggestBatches
from wherenext.models.suggest.hca_rnn import HcaRnn
from wherenext.models.suggest.timeline import QueryTimeline
from wherenext.models.training.export import Sample
from wherenext.models.training.metrics import DEPTH, MISS, rank_among
from wherenext.models.training.task import View
from wherenext.ranking.base import Network, Ranker
from wherenext.ranking.suggest.fallback import SuggestFallback
from wherenext.ranking.suggest.inputs import (
    phrase_features,
)
from wherenext.ranking.suggest.ranker import SuggestRanker
from wherenext.ranking.suggest.request import SuggestInput
from wherenext.ranking.vocabulary import Vocabulary

_BATCH = 64
_PREFIX_LENGTHS = (0, 1, 3)
_MAX_TYPED = 16
_BASELINES: dict[str, type[Model]] = {
    "most-popular": baselines.MostPopular,
    "followers": baselines.QueryTransitions,
    "own-history": baselines.OwnHistory,
    "flat-rnn": baselines.FlatRnn,
}


class SuggestTask:
    name: ClassVar[TaskName] = "suggest"
    models: ClassVar[Mapping[str, type[Model]]] = {"hca-rnn": HcaRnn, **_BASELINES}
    baselines: ClassVar[tuple[str, ...]] = tuple(_BASELINES)

    def __init__(self, dataset: Dataset, split: Split, known_before: Vocabulary) -> None:
        self.timeline = QueryTimeline(dataset, split, known_before)

    def batches(self, model: Model, labels: Ints, device: torch.device) -> SuggestBatches:
        return SuggestBatches(self.timeline, model, labels, device)

    def ranks(self, network: Network | None, labels: Ints) -> Ints:
        return self._ranks_as_typed(network, labels, (0,), 0).ravel()

    served_ranks = ranks

    def views(self, network: Network, labels: Ints, listed: Ints) -> dict[str, View]:
        ranks = self._ranks_as_typed(network, labels, _PREFIX_LENGTHS, _MAX_TYPED)
        saved, is_listed = self._keystrokes_saved(labels, ranks), np.isin(labels, listed)
        return {
            f"{name}prefix {n}": View(
                labels[some], ranks[n, some], {} if n else {"keystrokes saved": saved[some]}
            )
            for name, some in (("", slice(None)), ("listed labels, ", is_listed))
            for n in _PREFIX_LENGTHS
        }

    def sample(self, network: Network, labels: Ints) -> Sample:
        timeline, phrases = self.timeline, self.timeline.phrases
        asked = [timeline.request(label, typed=label % 2) for label in labels.tolist()]
        context, choices, _ = SuggestRanker(network, timeline.vocabulary, phrases).inputs(asked)
        return Sample(
            phrase_features(phrases, timeline.vocabulary, timeline.rows[labels]), context, choices
        )

    def _ranks_as_typed(
        self, network: Network | None, labels: Ints, always: tuple[int, ...], most: int
    ) -> Ints:
        """By prefix length and label. Lengths not in `always` are tried until a label is listed."""
        timeline = self.timeline
        ranker: Ranker[SuggestInput] = (
            SuggestRanker(network, timeline.vocabulary, timeline.phrases)
            if network
            else SuggestFallback(timeline.phrases)
        )
        ranks = np.full((most + 1, len(labels)), MISS)
        order = timeline.times[labels].argsort(stable=True)
        size = min(_BATCH, len(labels) // 200 + 1)  # small data: counts that lag would matter
        for start in range(0, len(order), size):
            batch = order[start : start + size]
            timeline.count_users(until=timeline.times[labels[batch[0]]])
            rows = timeline.rows[labels[batch]]
            is_own = [
                row in timeline.history(label).rows
                for row, label in zip(rows, labels[batch], strict=True)
            ]
            batch = batch[timeline.phrases.public[rows] | is_own]  # the rest can never be listed
            for typed in range(most + 1):
                tried = batch if typed in always else batch[(ranks[:, batch] == MISS).all(0)]
                if len(tried):
                    asked = [timeline.request(label, typed) for label in labels[tried].tolist()]
                    for request in asked:
                        request.limit = DEPTH + 1
                    ranking = ranker.rank(asked)
                    is_label = ranking.rows == timeline.rows[labels[tried], None]
                    ranks[typed, tried] = rank_among(is_label, ranking.log_scores)
        return ranks

    def _keystrokes_saved(self, labels: Ints, ranks: Ints) -> Floats:
        """The share left untyped by picking a query, with one key, once it is in the top 10."""
        events = self.timeline.events
        lengths = np.array([len(unmarked(events[label].subject)) for label in labels])
        is_listed = ranks <= DEPTH
        saved: Floats = np.maximum(1 - (is_listed.argmax(0) + 1) / lengths, 0) * is_listed.any(0)
        return saved
