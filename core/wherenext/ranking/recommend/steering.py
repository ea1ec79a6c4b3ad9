"""Moves a list towards a user's cues, by rule, whichever model or fallback ranked it.

A model gives an unvisited place so little that no factor would lift it. So each cue brings a few
places of its own, with odds that are added to the ranker's shares.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Bools, Floats, Ints, is_among, places_among
from wherenext.ranking.base import travel_penalty, union
from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.local_places import SMALL_CELL_KM
from wherenext.ranking.place_groups import DISTRICT_SIZE, PlaceGroups, best_first, merits
from wherenext.ranking.recommend.cues import FADING, Search
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.similarity import compared, groups_like, most_alike
from wherenext.ranking.suggest.place_search import PlaceSearch

MOST_LIKED = 3  # the strongest interests also bring places like theirs
_SHARES = [0.5**position for position in range(8)]  # of a cue's odds, for each place that it brings
_SHORTLIST = 48
_OWN_FIRST = 2  # of the user's own places that answer a search
_TOO_FAR = 5  # as a travel penalty, which is 60 km


class Steering:
    def __init__(self, catalogue: Catalogue, groups: PlaceGroups, index: PlaceSearch) -> None:
        self._catalogue, self._groups, self._index = catalogue, groups, index
        self._lists: CandidateCache[Ints] = CandidateCache(catalogue, cell_km=SMALL_CELL_KM)

    def pull(
        self,
        learnt_kinds: Collection[str],
        request: RecommendInput,
        here: Floats,
        may_list: Callable[[Ints], Bools],
    ) -> tuple[Ints, Floats] | None:
        """Distinct rows and their odds. The ranker has counted its `learnt_kinds` already."""
        cues = request.cues
        interests = [each for each in cues.interests if each.kind not in learnt_kinds]
        if not interests and not cues.searches:
            return None
        # Each has its odds, and gives up to so many places, best first.
        sources = [(it.odds, partial(self._answering, it, request, here)) for it in cues.searches]
        sources += [
            (it.odds * FADING[it.kind].alike, partial(self._like, it.row, here))
            for it in interests[:MOST_LIKED]
        ]
        lines = [best(_SHORTLIST) for _, best in sources]
        own = np.array([it.row for it in interests], np.int64)
        usable = self._usable(np.concatenate([own, *lines]), request, here, may_list)

        pulled: dict[int, float] = defaultdict(float)
        for interest in interests:
            if interest.row in usable:
                pulled[interest.row] += interest.odds
        for (odds, best), line in zip(sources, lines, strict=True):
            rows = list(filter(usable.__contains__, line.tolist()))
            if len(rows) < len(_SHARES) and len(line) >= _SHORTLIST:  # filters come before the cut
                rows = list(self._usable(best(DISTRICT_SIZE), request, here, may_list))
            for row, share in zip(rows, _SHARES, strict=False):
                pulled[row] += odds * share
        return (np.array(list(pulled)), np.array(list(pulled.values()))) if pulled else None

    def _usable(
        self, rows: Ints, request: RecommendInput, here: Floats, may_list: Callable[[Ints], Bools]
    ) -> dict[int, None]:
        """In their order."""
        if not len(rows):
            return {}
        is_usable = may_list(rows)
        if request.page and len(request.page.listed):  # they keep their turns, as in one long list
            is_usable |= request.page.has_listed(self._catalogue, rows)
        if here.any():
            km = geo.chord_of_product(self._catalogue.points.take(rows, axis=0) @ here)
            is_usable &= travel_penalty(km) < _TOO_FAR
        return dict.fromkeys(rows[is_usable].tolist())

    def _answering(self, search: Search, request: RecommendInput, here: Floats, count: int) -> Ints:
        catalogue, groups, group = self._catalogue, self._groups, self._index.group(search.key)
        everywhere = groups.in_area(group, here)
        if not len(everywhere.rows):
            return everywhere.rows

        def choose(centre: Floats) -> Ints:
            rows, strengths = groups.in_district(group, centre)
            weights = strengths * merits(catalogue, rows, centre)
            return rows[best_first(catalogue, rows, weights, count)]

        best = self._lists.get((group.name, count), here, groups.area(here), choose)
        own = request.history.rows
        at, answers = places_among(own, everywhere.rows)
        own = own[answers & (everywhere.strengths[at] == 1)][:_OWN_FIRST]
        return np.concatenate([own, best[~is_among(best, np.sort(own))]]) if len(own) else best

    def _like(self, row: int, here: Floats, count: int) -> Ints:
        catalogue, groups = self._catalogue, self._groups
        if not here.any():
            here = catalogue.points[row]

        def choose(centre: Floats) -> Ints:
            like = groups_like(catalogue, groups, row)
            rows = union([groups.in_district(group, centre).rows for group in like])
            alike = compared(catalogue, row, most_alike(catalogue, row, centre, count, rows))
            weights = alike.weights(catalogue, centre)
            return alike.rows[best_first(catalogue, alike.rows, weights, count)]

        return self._lists.get((row, count), here, groups.area(here), choose)
