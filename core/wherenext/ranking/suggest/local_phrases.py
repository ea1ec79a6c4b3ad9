"""The fallback's candidates, and what each is worth at a point whoever asks and whenever."""

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.catalogue import POPULARITY_POWER
from wherenext.ranking.local_places import KM_FROM_NOWHERE, SMALL_CELL_KM, LocalPlaces, nearness
from wherenext.ranking.place_types import APPEAL
from wherenext.ranking.suggest.candidates import SuggestCandidates
from wherenext.ranking.suggest.catalogue import PhraseCatalogue

_DISTRICT_SIZE, _POOL_SIZE = 2048, 320
_APPEAL_ONCE_TYPED = 0.3  # a power: whoever types "plu" may well want a plumber
_TYPED_CATEGORY = 0.1  # what one with a single appealing place gets anywhere, once it is typed
_NOT_AROUND = 1e-5  # the weight of a label that none of the best places around has
_CROWD_POWER = 0.25  # how a label's weight grows with the number of its places


class LocalPhrases(SuggestCandidates):
    """Narrows a 2 km cell's pool again for a small cell, as LocalPlaces does."""

    pool_size = _DISTRICT_SIZE

    def __init__(self, phrases: PhraseCatalogue) -> None:
        super().__init__(phrases)
        self._places = LocalPlaces(phrases.catalogue, phrases.spatial_index)
        self._small_pools: CandidateCache[tuple[Ints, Ints]] = CandidateCache(
            phrases, cell_km=SMALL_CELL_KM
        )
        self._labels: CandidateCache[tuple[Ints, Floats]] = CandidateCache(
            phrases.catalogue, cell_km=SMALL_CELL_KM
        )

    def matching(self, prefix: str, with_typos: bool, here: Floats) -> tuple[Ints, Ints]:
        matching = super().matching
        if self.phrases.matches(prefix, with_typos).shape[1] <= _POOL_SIZE:
            return matching(prefix, with_typos, here)

        def choose(centre: Floats) -> tuple[Ints, Ints]:
            return self._best(*matching(prefix, with_typos, centre), prefix, centre, _POOL_SIZE)

        area = self.phrases.spatial_index.around(here)
        return self._small_pools.get((prefix, with_typos), here, area, choose)

    def weights(self, rows: Ints, km: Floats, prefix: str, here: Floats) -> Floats:
        """What each gets as a name or a query, and as a label."""
        phrases, catalogue = self.phrases, self.phrases.catalogue
        places = phrases.best_places.take(rows)
        people = phrases.searcher_count.take(rows) + phrases.visitor_count.take(rows)
        appeal = np.where(places > 0, catalogue.appeal.take(places), np.float32(1))
        popularity = (people + catalogue.prior.take(places)).astype(np.float32) ** POPULARITY_POWER
        weights: Floats = popularity * nearness(np.where(km < 0, KM_FROM_NOWHERE, km))
        weights *= appeal**_APPEAL_ONCE_TYPED if prefix else appeal
        if prefix:  # "ph" should give "pharmacy", though none is among the best places around
            typical = APPEAL.take(phrases.types.take(rows)) * phrases.category_sizes.take(rows)
            weights += _TYPED_CATEGORY * np.sqrt(typical)
        area = phrases.spatial_index.around(here)
        labels, theirs = self._labels.get(None, here, area, self._labels_at)
        found = labels[:-1].searchsorted(rows)
        weights += theirs[found] * (labels[found] == rows)
        weights[(km < 0) & (weights < _NOT_AROUND)] = _NOT_AROUND
        return weights

    def _labels_at(self, centre: Floats) -> tuple[Ints, Floats]:
        """Rows, ascending. A label weighs as its best place does, and more if it has many."""
        places = self._places.best(self._places.around(centre), centre, _POOL_SIZE)
        labels = list(map(self.phrases.labels_of, places.tolist()))
        rows, which = np.unique(
            [0, *(it.row for some in labels for it in some)], return_inverse=True
        )
        counts = list(map(len, labels))
        # A restaurant that is also a caterer must not make "caterer" a good search.
        own_appeal = APPEAL[[it.place_type for some in labels for it in some]]
        share = own_appeal / APPEAL[self.phrases.catalogue.types[places]].repeat(counts)
        weights = np.append(
            0, self._places.weights(places, centre).repeat(counts) * share.clip(max=1)
        )
        np.maximum.at(best := np.zeros(len(rows)), which, weights)
        crowded = best ** (1 - _CROWD_POWER) * np.bincount(which, weights) ** _CROWD_POWER
        return rows.astype(np.int32), crowded.astype(np.float32)
