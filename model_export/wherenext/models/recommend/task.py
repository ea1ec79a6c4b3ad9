"""Recommend, for training and evaluation. Ranks come through the serving path and its rules."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch

from wherenext.common.arrays import Ints
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import TaskName
from wherenext.models.data.timeline import Split
from wherenext.models.networks.base import Model
from wherenext.models.recommend import baselines as counting
from wherenext.models.recommend.batches import RecommendBatches
from wherenext.models.recommend.caran import Caran
from wherenext.models.recommend.caran_paper import CaranPaper
from wherenext.models.recommend.replay import replayed_ranks
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.models.training.export import Sample
from wherenext.models.training.task import View
from wherenext.ranking.base import Network, Ranker
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.fallback import RecommendFallback
from wherenext.ranking.recommend.inputs import place_features
from wherenext.ranking.recommend.ranker import RecommendRanker
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.spatial_index import SpatialIndex
from wherenext.ranking.vocabulary import Vocabulary

_BASELINES: dict[str, type[Model]] = {
    "popular": counting.Popular,
    "popular-nearby": counting.PopularNearby,
    "own-counts": counting.OwnCounts,
    "decayed-counts": counting.DecayedCounts,
    "markov": counting.Markov,
}


class RecommendTask:
    name: ClassVar[TaskName] = "recommend"
    models: ClassVar[Mapping[str, type[Model]]] = {
        "caran": Caran,
        "caran-paper": CaranPaper,
        **_BASELINES,
    }
    baselines: ClassVar[tuple[str, ...]] = tuple(_BASELINES)

    def __init__(self, dataset: Dataset, split: Split, known_before: Vocabulary) -> None:
        self.timeline = CheckInTimeline(dataset, split, known_before)

    def batches(self, model: Model, labels: Ints, device: torch.device) -> RecommendBatches:
        return RecommendBatches(self.timeline, model, labels, device)

    def ranks(
        self,
        network: Network | None,
        labels: Ints,
        timed: bool = True,
        exclude_visited: bool = False,
    ) -> Ints:
        """Every place is ranked."""
        timeline, catalogue = self.timeline, self.timeline.catalogue
        ranker: Ranker[RecommendInput] = (
            RecommendRanker(
                network, timeline.vocabulary, catalogue, RecommendCandidates(catalogue, np.inf)
            )
            if network
            else RecommendFallback(catalogue, SpatialIndex(catalogue))
        )
        return replayed_ranks(timeline, ranker, labels, timed, exclude_visited)

    def served_ranks(self, network: Network | None, labels: Ints) -> Ints:
        """Every other label without its time, as Recommend is asked by default."""
        ranks = np.zeros(len(labels), np.int64)
        ranks[::2] = self.ranks(network, labels[::2])
        ranks[1::2] = self.ranks(network, labels[1::2], timed=False)
        return ranks

    def views(self, network: Network, labels: Ints, listed: Ints) -> dict[str, View]:
        timeline = self.timeline
        given, withheld = self.ranks(network, labels), self.ranks(network, labels, timed=False)
        is_first, is_listed = timeline.first_ever[labels], np.isin(labels, listed)
        unvisited = self.ranks(network, labels[is_first], exclude_visited=True)
        return {
            "visit time given": View(labels, given),
            "visit time withheld": View(labels, withheld),
            "returns": View(labels[~is_first], given[~is_first]),
            "first-ever visits": View(labels[is_first], given[is_first]),
            "exclude_visited, first-ever visits": View(labels[is_first], unvisited),
            "listed labels, time given": View(labels[is_listed], given[is_listed]),
            "listed labels, time withheld": View(labels[is_listed], withheld[is_listed]),
        }

    def sample(self, network: Network, labels: Ints) -> Sample:
        timeline, catalogue = self.timeline, self.timeline.catalogue
        ranker = RecommendRanker(
            network, timeline.vocabulary, catalogue, RecommendCandidates(catalogue)
        )
        context, choices, _ = ranker.inputs([timeline.request(label, True) for label in labels])
        return Sample(
            place_features(catalogue, timeline.vocabulary, timeline.rows[labels]), context, choices
        )
