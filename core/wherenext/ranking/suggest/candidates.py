"""Which public phrases a model scores for a prefix."""

import numpy as np

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.ranking.base import nearby_appeal
from wherenext.ranking.candidate_cache import Pools
from wherenext.ranking.suggest.catalogue import PhraseBook
from wherenext.ranking.suggest.inputs import KIND_PENALTY

POOL_SIZE = 512
_ENOUGH_NEARBY = 100  # the longest list
_TYPICAL_KM = 2.0  # for a phrase that names no place


class PhraseCandidates:
    """Every match or, of very many, those that appeal most from the user's spot."""

    def __init__(self, book: PhraseBook) -> None:
        self._book = book
        self._pools: Pools[tuple[Ints, Ints]] = Pools(book)
        self._nearby: Pools[tuple[Ints, Ints]] = Pools(book, most=1024)  # for a whole area

    def matching(self, prefix: str, forgiving: bool, here: Floats) -> tuple[Ints, Ints]:
        """Rows, ascending, and each one's kind of match."""
        rows, kinds = self._book.matches(prefix, forgiving)
        if len(rows) <= POOL_SIZE:
            return rows, kinds

        book, area = self._book, self._book.areas.around(here)

        def narrowed(_: Floats) -> tuple[Ints, Ints]:
            kept = book.are_nearby(rows, here)
            is_enough = (kinds[kept] == kinds.min()).sum() >= _ENOUGH_NEARBY
            return (rows[kept], kinds[kept]) if is_enough else (rows, kinds)

        def most_appealing(centre: Floats) -> tuple[Ints, Ints]:
            name = prefix, forgiving, id(area)
            some, their_kinds = self._nearby.get(name, np.zeros(3), area, narrowed)
            people, km = (
                book.searchers[some] + book.visitors[some],
                book.nearest_km(some, centre[None]),
            )
            order = their_kinds * KIND_PENALTY - np.log(phrase_appeal(people, km[0]))
            kept = np.sort(order.argpartition(min(POOL_SIZE, len(some)) - 1)[:POOL_SIZE])
            return some[kept].astype(np.int32), their_kinds[kept].astype(np.int8)

        return self._pools.get((prefix, forgiving), here, area, most_appealing)


def phrase_appeal(people: Array, km: Floats) -> Floats:
    appeal: Floats = nearby_appeal(people, np.where(km < 0, _TYPICAL_KM, km))
    return appeal
