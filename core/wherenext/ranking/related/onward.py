"""Where people go from a place, and after those what is worth a visit near it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from wherenext.common.arrays import Bools, Floats, Ints
from wherenext.ranking.base import Ranker, Ranking
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.history import History
from wherenext.ranking.patterns import moves_from
from wherenext.ranking.recommend.past import NO_INTERACTIONS
from wherenext.ranking.recommend.reason_codes import Fact, Reason
from wherenext.ranking.recommend.request import RecommendInput

_NO_PAST = History(*np.zeros((4, 0), np.int64))
_SAME_TYPE = math.log(0.1)  # few go from one café to another
_APPEAL_POWER = 0.25  # many go on to a station, but a page is not for telling that


class Onward:
    """Ranks the neighbours. The moves come as a pull, with odds that put them ahead of those."""

    def __init__(self, catalogue: Catalogue, fallback: Ranker[RecommendInput]) -> None:
        self._catalogue, self._fallback = catalogue, fallback

    def rank(self, requests: Sequence[RecommendInput]) -> Ranking:
        ranking = self._fallback.rank(list(map(self._as_a_stranger_there, requests)))
        types = self._catalogue.types
        theirs = types[[request.subject for request in requests]][:, None]
        is_same = (types.take(ranking.rows) == theirs) & (theirs > 0)
        return ranking._replace(log_scores=ranking.log_scores + _SAME_TYPE * is_same)

    def pull(
        self, request: RecommendInput, here: Floats, may_list: Callable[[Ints], Bools]
    ) -> tuple[Ints, Floats] | None:
        places = self._catalogue.places
        rows, people = moves_from(self._catalogue, request.subject)
        # A catalogue with no names at all leaves them to the app. Otherwise a blank is no use.
        kept = [bool(places[row].name or not places[request.subject].name) for row in rows.tolist()]
        if not any(kept):
            return None
        odds = (people * self._catalogue.appeal.take(rows) ** _APPEAL_POWER)[kept]
        return rows[kept], odds / odds.min()

    def reasons(self, subject: int, rows: Ints) -> list[Reason | None]:
        is_move = np.isin(rows, moves_from(self._catalogue, subject)[0])
        return [(Fact.PEOPLE_GO_NEXT,) if each else None for each in is_move.tolist()]

    def _as_a_stranger_there(self, request: RecommendInput) -> RecommendInput:
        """A radius or a viewport may lie elsewhere, and then the neighbours are sought there."""
        filters, here = request.filters, request.here
        if not (filters and (filters.radius_meters or filters.viewport)):
            here = self._catalogue.position(self._catalogue.places[request.subject].location)
        return replace(request, history=_NO_PAST, interactions=NO_INTERACTIONS, here=here)
