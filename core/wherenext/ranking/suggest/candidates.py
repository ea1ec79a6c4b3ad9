"""Which public phrases a model scores for a prefix."""

import numpy as np

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.ranking.base import nearby_popularity
from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.inputs import KIND_PENALTY

POOL_SIZE = 512
_ENOUGH_NEARBY = 100  # the longest list
_TYPICAL_KM = 2.0  # for a phrase that names no place


class SuggestCandidates:
    """Every match or, if there are very many, the most popular near the user."""

    def __init__(self, phrases: PhraseCatalogue) -> None:
        self._phrases = phrases
        self._pools: CandidateCache[tuple[Ints, Ints]] = CandidateCache(phrases)
        self._nearby: CandidateCache[tuple[Ints, Ints]] = CandidateCache(phrases, size=1024)

    def matching(self, prefix: str, with_typos: bool, here: Floats) -> tuple[Ints, Ints]:
        """Rows, ascending, and each one's kind of match."""
        rows, kinds = self._phrases.matches(prefix, with_typos)
        if len(rows) <= POOL_SIZE:
            return rows, kinds

        phrases, area = self._phrases, self._phrases.spatial_index.around(here)

        def narrowed(_: Floats) -> tuple[Ints, Ints]:
            kept = phrases.are_nearby(rows, here)
            is_enough = (kinds[kept] == kinds.min()).sum() >= _ENOUGH_NEARBY
            return (rows[kept], kinds[kept]) if is_enough else (rows, kinds)

        def best_nearby(centre: Floats) -> tuple[Ints, Ints]:
            name = prefix, with_typos, id(area)  # one entry serves the whole area
            some, their_kinds = self._nearby.get(name, np.zeros(3), area, narrowed)
            user_count = phrases.searcher_count[some] + phrases.visitor_count[some]
            km = phrases.nearest_km(some[None], centre[None])
            order = their_kinds * KIND_PENALTY - np.log(phrase_popularity(user_count, km[0]))
            kept = np.sort(order.argpartition(min(POOL_SIZE, len(some)) - 1)[:POOL_SIZE])
            return some[kept].astype(np.int32), their_kinds[kept].astype(np.int8)

        return self._pools.get((prefix, with_typos), here, area, best_nearby)


def phrase_popularity(user_count: Array, km: Floats) -> Floats:
    scores: Floats = nearby_popularity(user_count, np.where(km < 0, _TYPICAL_KM, km))
    return scores
