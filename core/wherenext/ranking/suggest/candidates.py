"""Which public phrases a model scores for a prefix."""

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.ranking.base import AVERAGE_PRIOR, LONGEST_LIST, nearby_popularity
from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.inputs import KIND_PENALTY

POOL_SIZE = 512
_TYPICAL_KM = 2.0  # for a phrase that names no place


class SuggestCandidates:
    """Every match or, if there are very many, the most popular near the user."""

    pool_size = POOL_SIZE

    def __init__(self, phrases: PhraseCatalogue) -> None:
        self.phrases = phrases
        self._pools: CandidateCache[tuple[Ints, Ints]] = CandidateCache(phrases)
        self._nearby: CandidateCache[tuple[Ints, Ints]] = CandidateCache(phrases, size=1024)

    def matching(self, prefix: str, with_typos: bool, here: Floats) -> tuple[Ints, Ints]:
        """Rows, ascending, and each one's kind of match."""
        rows, kinds = self.phrases.matches(prefix, with_typos)
        if len(rows) <= self.pool_size:
            return rows, kinds

        phrases, area = self.phrases, self.phrases.spatial_index.around(here)

        def narrowed(_: Floats) -> tuple[Ints, Ints]:
            kept = phrases.are_nearby(rows, here)
            is_enough = (kinds[kept] == kinds.min()).sum() >= LONGEST_LIST
            return (rows[kept], kinds[kept]) if is_enough else (rows, kinds)

        def best_nearby(centre: Floats) -> tuple[Ints, Ints]:
            name = prefix, with_typos, id(area)  # one entry serves the whole area
            some, their_kinds = self._nearby.get(name, np.zeros(3), area, narrowed)
            return self._best(some, their_kinds, prefix, centre, self.pool_size)

        return self._pools.get((prefix, with_typos), here, area, best_nearby)

    def weights(self, rows: Ints, km: Floats, prefix: str, here: Floats) -> Floats:
        """What the pool is chosen by, within a kind of match."""
        phrases, places = self.phrases, self.phrases.best_places[rows]
        weights: Floats = nearby_popularity(
            phrases.searcher_count[rows] + phrases.visitor_count[rows],
            np.where(km < 0, _TYPICAL_KM, km),
            np.where(places > 0, phrases.catalogue.prior[places], AVERAGE_PRIOR),
        )
        return weights

    def _best(
        self, rows: Ints, kinds: Ints, prefix: str, centre: Floats, count: int
    ) -> tuple[Ints, Ints]:
        km = self.phrases.nearest_km(rows[None], centre[None])[0]
        order = kinds * float(KIND_PENALTY) - np.log(self.weights(rows, km, prefix, centre))
        kept = np.sort(order.argpartition(min(count, len(rows)) - 1)[:count])
        return rows[kept].astype(np.int32), kinds[kept].astype(np.int8)
