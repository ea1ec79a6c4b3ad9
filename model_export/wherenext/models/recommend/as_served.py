"""Gives a replayed request what serving adds to a ranker: the default rules, and steering."""

from functools import partial

from wherenext.ranking.base import Ranker
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.place_groups import PlaceGroups
from wherenext.ranking.recommend.cues import Cues, interests
from wherenext.ranking.recommend.defaults import switch_on_defaults
from wherenext.ranking.recommend.lists import ListMaker
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.recommend.steering import Steering
from wherenext.ranking.spatial_index import SpatialIndex
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.place_search import PlaceSearch


class AsServed:
    """Searches do not steer: in a log derived from check-ins, each gives its label away."""

    def __init__(self, catalogue: Catalogue, spatial_index: SpatialIndex) -> None:
        self._catalogue, groups = catalogue, PlaceGroups(catalogue, spatial_index)
        self._steering = Steering(catalogue, groups, PlaceSearch(PhraseCatalogue(catalogue)))

    def lists_of(self, ranker: Ranker[RecommendInput]) -> ListMaker:
        pull = partial(self._steering.pull, getattr(ranker, "learnt_kinds", ()))
        return ListMaker(self._catalogue, ranker, pull)

    def adjust(self, asked: RecommendInput) -> None:
        switch_on_defaults(asked, self._catalogue)
        found = interests(self._catalogue, asked.interactions, asked.history, set(), asked.now)
        asked.cues = Cues(found)
