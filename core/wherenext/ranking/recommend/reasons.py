"""Why a place is listed: the best fact that is true of it."""

from collections.abc import Sequence

import numpy as np

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.domain.interactions import DIRECTIONS, SAVE, VIEW
from wherenext.domain.text import tidy
from wherenext.domain.visibility import MIN_USERS_FOR_A_PATTERN
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.opening_table import OPEN
from wherenext.ranking.patterns import PopularLately, moves_from
from wherenext.ranking.recommend.cues import NO_CUES, Cues
from wherenext.ranking.recommend.reason_codes import Fact, Reason
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.recommend.routines import Routine, routines
from wherenext.ranking.recommend.steering import MOST_LIKED
from wherenext.ranking.similarity import share_a_brand, shared_category
from wherenext.ranking.suggest.place_search import answers

_NEARBY_METERS = 2000
_WELL_KNOWN_FROM = 0.8  # prominence
_ITSELF = {DIRECTIONS: Fact.ASKED_DIRECTIONS, VIEW: Fact.VIEWED, SAVE: Fact.SAVED}
_LIKE = {DIRECTIONS: Fact.LIKE_DIRECTIONS, VIEW: Fact.LIKE_VIEWED, SAVE: Fact.LIKE_SAVED}


class Reasons:
    """Its methods take rows (B, k), their distances, NaN if unknown, and their opening states."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._lately = catalogue, PopularLately(catalogue)

    def public(
        self, requests: Sequence[RecommendInput], rows: Ints, meters: Floats, states: Array
    ) -> list[list[Reason]]:
        """Only those that hold whoever asks."""
        lines = zip(requests, rows.tolist(), self._plain(rows, meters, states), strict=True)
        return [
            [
                (Fact.POPULAR_LATELY,) if self._lately.holds(row, request.now) else plain
                for row, plain in zip(some, line, strict=True)
            ]
            for request, some, line in lines
        ]

    def personal(
        self, requests: Sequence[RecommendInput], rows: Ints, meters: Floats, states: Array
    ) -> list[list[Reason]]:
        found, are_near = [], (meters <= _NEARBY_METERS).tolist()
        own = routines(self._catalogue, requests, rows[:, 0])
        lines = zip(rows.tolist(), self._plain(rows, meters, states), are_near, strict=True)
        for request, routine, (some, reasons, is_near) in zip(requests, own, lines, strict=True):
            unvisited = []
            for column, row in enumerate(some):
                if reason := routine.reason(row):
                    reasons[column] = reason
                elif row:
                    unvisited.append((column, row, is_near[column]))
            if unvisited:
                self._add_for_unvisited(request, routine, unvisited, reasons)
            if request.cues is not NO_CUES:
                self._add_cues(request.cues, some, reasons)
            found.append(reasons)
        return found

    def _plain(self, rows: Ints, meters: Floats, states: Array) -> list[list[Reason]]:
        catalogue = self._catalogue
        facts = np.where(meters >= 0, Fact.DISTANCE.value, Fact.TO_TRY.value)
        facts[states == OPEN] = Fact.OPEN
        facts[catalogue.prominence.take(rows) >= _WELL_KNOWN_FROM] = Fact.WELL_KNOWN
        facts[catalogue.verified_count.take(rows) >= MIN_USERS_FOR_A_PATTERN] = Fact.POPULAR
        facts -= meters <= _NEARBY_METERS  # each one's form for what is nearby comes just before it
        km = np.where(facts == Fact.DISTANCE.value, (meters / 1000).round(), 0).astype(np.int64)
        return list(map(list, map(zip, facts.tolist(), km.tolist())))

    def _add_for_unvisited(
        self,
        request: RecommendInput,
        routine: Routine,
        entries: list[tuple[int, int, bool]],
        reasons: list[Reason],
    ) -> None:
        catalogue, own = self._catalogue, request.history.rows
        moves = moves_from(catalogue, routine.left)[0].tolist() if routine.left_name else ()
        # A place that has been hidden since says nothing, not even by its category.
        familiar = catalogue.categories.take(own)[catalogue.shown.take(own)].tolist()
        for column, row, is_near in entries:
            if row in moves:
                reasons[column] = Fact.PEOPLE_GO_AFTER, routine.left_name
            elif self._lately.holds(row, request.now):
                reasons[column] = (Fact.POPULAR_LATELY,)
            elif (category := catalogue.categories.item(row)) and category in familiar:
                reasons[column] = (Fact.FAMILIAR_KIND_NEARBY if is_near else Fact.FAMILIAR_KIND,)

    def _add_cues(self, cues: Cues, rows: list[int], reasons: list[Reason]) -> None:
        """A cue is what put its places in the list, so it comes before any routine."""
        places = self._catalogue.places
        interests = {it.row: _ITSELF[it.kind] for it in reversed(cues.interests)}
        liked = [it for it in cues.interests[:MOST_LIKED] if places[it.row].name]
        for column, row in enumerate(rows):
            if row in interests:
                reasons[column] = (interests[row],)
            elif search := next((it for it in cues.searches if answers(places[row], it.key)), None):
                reasons[column] = Fact.SEARCHED, tidy(search.text)
            elif reasons[column][0] <= Fact.VISITED:
                continue
            elif row in cues.saved:
                reasons[column] = (Fact.SAVED,)
            elif like := next((it for it in liked if self._are_of_a_kind(it.row, row)), None):
                reasons[column] = _LIKE[like.kind], places[like.row].name

    def _are_of_a_kind(self, row: int, other: int) -> bool:
        catalogue = self._catalogue
        return bool(shared_category(catalogue, row, other)) or share_a_brand(catalogue, row, other)
