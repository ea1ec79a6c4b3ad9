"""Recommend, for training and evaluation. Ranks come through the serving path and its rules."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from wherenext.common.arrays import Ints
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import TaskName
from wherenext.models.data.timeline import Split
from wherenext.models.networks.base import Model
from wherenext.models.recommend import baselines as counting
from wherenext.models.recommend.as_served import AsServed
from wherenext.models.recommend.batches import RecommendBatches
from wherenext.models.recommend.caran import Caran
from wherenext.models.recommend.caran_paper import CaranPaper
from wherenext.models.recommend.replay import replayed_ranks
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.models.training.export import Sample
from wherenext.models.training.metrics import MISS
from wherenext.models.training.task import View
from wherenext.ranking.base import Network, Ranker
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.fallback import RecommendFallback
from wherenext.ranking.recommend.inputs import place_features
from wherenext.ranking.recommend.ranker import RecommendRanker
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.spatial_index import SMALL_CATALOGUE, SpatialIndex
from wherenext.ranking.vocabulary import Vocabulary

_BASELINES: dict[str, type[Model]] = {
    "popular": counting.Popular,
    "popular-nearby": counting.PopularNearby,
    "own-counts": counting.OwnCounts,
    "decayed-counts": counting.DecayedCounts,
    "tuned-counts": counting.TunedCounts,
    "markov": counting.Markov,
}


class _Question(NamedTuple):
    timed: bool = False
    exclude_visited: bool = False
    as_served: bool = False


AS_SERVED = "as served, time withheld"
_FEW_VISITS = (1, 2, 3)
# Each view's question, and which labels it covers. Recommend withholds the time by default.
_VIEWS = {
    "visit time withheld": (_Question(), "all"),
    "returns, time withheld": (_Question(), "returns"),
    "first-ever visits, time withheld": (_Question(), "first"),
    "exclude_visited, first-ever visits, time withheld": (_Question(exclude_visited=True), "first"),
    "1 to 3 earlier visits, time withheld": (_Question(), "newcomers"),
    "listed labels, time withheld": (_Question(), "listed"),
    AS_SERVED: (_Question(as_served=True), "all"),
    "as served, exclude_visited, first-ever visits, time withheld": (
        _Question(exclude_visited=True, as_served=True),
        "first",
    ),
    "visit time given": (_Question(timed=True), "all"),
    "returns": (_Question(timed=True), "returns"),
    "first-ever visits": (_Question(timed=True), "first"),
    "exclude_visited, first-ever visits": (_Question(timed=True, exclude_visited=True), "first"),
    "1 to 3 earlier visits, time given": (_Question(timed=True), "newcomers"),
    "listed labels, time given": (_Question(timed=True), "listed"),
    "as served, time given": (_Question(timed=True, as_served=True), "all"),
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
        as_served: bool = False,
    ) -> Ints:
        """By the papers' protocol, every place is ranked and no rule applies.

        As served, a large catalogue has its candidates chosen, and lists get the default rules.
        """
        timeline, catalogue = self.timeline, self.timeline.catalogue
        pool = RecommendCandidates(catalogue, SMALL_CATALOGUE if as_served else np.inf)
        ranker: Ranker[RecommendInput] = (
            RecommendRanker(network, timeline.vocabulary, catalogue, pool)
            if network
            else RecommendFallback(catalogue, SpatialIndex(catalogue))
        )
        if not as_served:
            return replayed_ranks(timeline, ranker, labels, timed, exclude_visited)
        served = AsServed(catalogue, pool.spatial_index)
        lists = served.lists_of(ranker)
        return replayed_ranks(timeline, lists, labels, timed, exclude_visited, served.adjust)

    def served_ranks(self, network: Network | None, labels: Ints) -> Ints:
        """Every other label without its time, as Recommend is asked by default."""
        ranks = np.zeros(len(labels), np.int64)
        ranks[::2] = self.ranks(network, labels[::2])
        ranks[1::2] = self.ranks(network, labels[1::2], timed=False)
        return ranks

    def views(
        self,
        network: Network | None,
        labels: Ints,
        listed: Ints,
        wanted: Collection[str] = tuple(_VIEWS),
    ) -> dict[str, View]:
        """Each question is asked once, and only if a wanted view needs it."""
        is_first = self.timeline.first_ever[labels]
        groups = {
            "all": np.ones(len(labels), bool),
            "returns": ~is_first,
            "first": is_first,
            "newcomers": np.isin(self.timeline.visits_before[labels], _FEW_VISITS),
            "listed": np.isin(labels, listed),
        }

        @cache
        def answers(question: _Question) -> Ints:
            ranks, asked = np.full(len(labels), MISS), is_first | (not question.exclude_visited)
            ranks[asked] = self.ranks(network, labels[asked], *question)
            return ranks

        return {
            name: View(labels[groups[group]], answers(question)[groups[group]])
            for name, (question, group) in _VIEWS.items()
            if name in wanted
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
