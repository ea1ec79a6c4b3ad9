"""Why a place is listed: the best fact that is true of it."""

from collections.abc import Sequence

import numpy as np

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.domain.interactions import DIRECTIONS, SAVE, VIEW
from wherenext.domain.text import tidy
from wherenext.domain.visibility import MIN_USERS_FOR_A_PATTERN
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.opening_table import OPEN
from wherenext.ranking.patterns import is_popular_lately, moves_from
from wherenext.ranking.recommend.cues import NO_CUES, Cues
from wherenext.ranking.recommend.reason_codes import Fact, Reason
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.recommend.routines import Routines
from wherenext.ranking.recommend.steering import MOST_LIKED
from wherenext.ranking.similarity import share_a_brand, shared_category
from wherenext.ranking.suggest.place_search import answers

_NEARBY_METERS = 2000
_WELL_KNOWN_FROM = 0.8  # prominence
_ITSELF = {DIRECTIONS: Fact.ASKED_DIRECTIONS, VIEW: Fact.VIEWED, SAVE: Fact.SAVED}
_LIKE = {DIRECTIONS: Fact.LIKE_DIRECTIONS, VIEW: Fact.LIKE_VIEWED, SAVE: Fact.LIKE_SAVED}


def personal_reasons(
    catalogue: Catalogue,
    requests: Sequence[RecommendInput],
    rows: Ints,
    meters: Floats,
    states: Array,
) -> list[list[Reason]]:
    """For each entry (B, k). `meters` are NaN where unknown."""
    facts, values = _public_facts(catalogue, rows, meters, states)
    own = Routines(catalogue, requests, rows)
    np.copyto(facts, Fact.FAMILIAR_KIND - (meters <= _NEARBY_METERS), where=own.are_familiar())
    np.copyto(facts, Fact.VISITED - (own.visits > 1), where=own.is_own)
    np.copyto(values, own.visits, where=own.is_own)
    parts, is_mostly = own.usual_parts()
    np.copyto(facts, Fact.FREQUENT_TIME - is_mostly, where=(is_usual := parts >= 0))
    np.copyto(values, parts, where=is_usual)

    reasons, (left, follows) = _reasons(facts, values), own.habits()
    for index, column in np.argwhere(follows).tolist():
        if name := catalogue.places[left[index]].name:
            reasons[index][column] = Fact.HABIT, name
    lines = zip(requests, rows.tolist(), reasons, left.tolist(), facts.max(1).tolist(), strict=True)
    for request, some, line, last, worst in lines:
        if request.cues is not NO_CUES:
            _add_cues(catalogue, request.cues, some, line)
        if worst > Fact.PEOPLE_GO_AFTER:
            _add_moves(catalogue, last, some, line)
            _add_lately(catalogue, request.now, some, line)
    return reasons


def public_reasons(
    catalogue: Catalogue,
    requests: Sequence[RecommendInput],
    rows: Ints,
    meters: Floats,
    states: Array,
) -> list[list[Reason]]:
    """The same, but only those that hold whoever asks."""
    reasons = _reasons(*_public_facts(catalogue, rows, meters, states))
    for request, some, line in zip(requests, rows.tolist(), reasons, strict=True):
        _add_lately(catalogue, request.now, some, line)
    return reasons


def _public_facts(
    catalogue: Catalogue, rows: Ints, meters: Floats, states: Array
) -> tuple[Ints, Ints]:
    """Each fact's form for a place that is nearby comes just before its other."""
    facts = np.where(meters >= 0, Fact.DISTANCE, Fact.TO_TRY)
    facts[states == OPEN] = Fact.OPEN
    facts[catalogue.prominence.take(rows) >= _WELL_KNOWN_FROM] = Fact.WELL_KNOWN
    facts[catalogue.verified_count.take(rows) >= MIN_USERS_FOR_A_PATTERN] = Fact.POPULAR
    facts -= meters <= _NEARBY_METERS
    return facts, np.where(facts == Fact.DISTANCE, (meters / 1000).round(), 0).astype(np.int64)


def _reasons(facts: Ints, values: Ints) -> list[list[Reason]]:
    return list(map(list, map(zip, facts.tolist(), values.tolist())))


def _add_cues(catalogue: Catalogue, cues: Cues, rows: list[int], reasons: list[Reason]) -> None:
    """The strongest cue is the one that put a place there, so it comes before any routine."""
    interests = {it.row: _ITSELF[it.kind] for it in reversed(cues.interests)}
    liked = [it for it in cues.interests[:MOST_LIKED] if catalogue.places[it.row].name]
    for column, row in enumerate(rows):
        place = catalogue.places[row]
        if row in interests:
            reasons[column] = (interests[row],)
        elif search := next((it for it in cues.searches if answers(place, it.key)), None):
            reasons[column] = Fact.SEARCHED, tidy(search.text)
        elif reasons[column][0] < Fact.SAVED:
            continue
        elif row in cues.saved:
            reasons[column] = (Fact.SAVED,)
        elif like := next((it for it in liked if _are_of_a_kind(catalogue, it.row, row)), None):
            reasons[column] = _LIKE[like.kind], catalogue.places[like.row].name


def _add_moves(catalogue: Catalogue, left: int, rows: list[int], reasons: list[Reason]) -> None:
    if name := catalogue.places[left].name:
        moves = set(moves_from(catalogue, left)[0].tolist())
        for column, row in enumerate(rows):
            if row in moves and reasons[column][0] > Fact.PEOPLE_GO_AFTER:
                reasons[column] = Fact.PEOPLE_GO_AFTER, name


def _add_lately(catalogue: Catalogue, now: int, rows: list[int], reasons: list[Reason]) -> None:
    for column, row in enumerate(rows):
        if reasons[column][0] > Fact.POPULAR_LATELY and is_popular_lately(catalogue, row, now):
            reasons[column] = (Fact.POPULAR_LATELY,)


def _are_of_a_kind(catalogue: Catalogue, row: int, other: int) -> bool:
    return bool(shared_category(catalogue, row, other)) or share_a_brand(catalogue, row, other)
