"""A Recommend model's inputs from the crowd. Training, evaluation and serving all build them here.

A user's Q peers are the people who have lately been to the most of the same public places.
Each comes with L places. wherenext.ranking.base names the other shapes.
"""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Array, Ints
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.crowd_summaries import waves
from wherenext.ranking.crowd_tables import tables_of
from wherenext.ranking.recommend.inputs import A, RecommendChoices, RecommendContext
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.vocabulary import Vocabulary

PEERS = 32
_SHARED_PLACES = 32  # the user's latest, through which peers are found
_SHORTLIST = 2 * PEERS  # before those who go everywhere are marked down
_UNIT = 2**16  # overlaps are summed as integers, so that their order does not matter


class CrowdChoices(NamedTuple, Generic[A]):
    """RecommendChoices, and the crowd as of its latest event. See PlaceSummaries."""

    own_vector: A
    candidate_vector: A
    candidate_point: A
    allowed: A
    lead: A  # (B) hours from that event to the time that is asked about
    waves: A  # (B, RHYTHMS) of that time
    own_quiet: A  # (B, S) hours since anyone was there
    own_heat: A  # (B, S, HEATS) at that time
    own_traits: A  # (B, S, TRAITS)
    candidate_quiet: A  # (G, C). In training G is B for these three.
    candidate_heat: A
    candidate_traits: A
    peer_overlap: A  # (B, Q) 0 for padding
    peer_place_count: A  # (B, Q)
    peer_column: A  # (B, Q, L) among the choices, or one past them
    peer_age: A  # (B, Q, L) hours since the peer first went there


class CrowdInputs:
    def __init__(self, catalogue: Catalogue, vocabulary: Vocabulary) -> None:
        """Those who have only interacted with a place count if the model has learnt any kind."""
        with_interest = vocabulary.size("interactions") > 1
        self._catalogue, self._tables = catalogue, tables_of(catalogue, with_interest)
        self._column_of = np.zeros(0, np.int32)  # by row; -1 between uses

    def added_to(
        self,
        choices: RecommendChoices[Any],
        requests: Sequence[RecommendInput],
        context: RecommendContext[Array],
        candidates: Ints,
    ) -> CrowdChoices[Any]:
        tables = self._tables
        moments, newest = tables.moments([request.now for request in requests])
        own = tables.place_lines(context.own_row, moments)
        asked = np.array([request.time // clock.SECOND for request in requests])
        newest = newest.astype(np.uint32)[:, None]

        overlap, lines = self._peers(requests, context, own, moments)
        rows = tables.people.rows.take(lines, axis=0)
        rows *= self._catalogue.public.take(rows)
        return CrowdChoices(
            *choices,
            _hours(np.maximum(asked - newest[:, 0], 0)),
            waves(context.hour).T.copy(),
            *self._at_places(own, newest),
            *self._at_places(tables.place_lines(candidates, moments), newest),
            peer_overlap=overlap,
            peer_place_count=tables.people.place_count.take(lines).astype(np.float32),
            peer_column=self._columns(rows, context.own_row, candidates),
            peer_age=_hours(newest[:, None] - tables.people.seconds.take(lines, axis=0)),
        )

    def _at_places(self, lines: Ints, newest: Ints) -> tuple[Array, Array, Array]:
        latest, heat, traits = (column.take(lines, axis=0) for column in self._tables.places[:3])
        return _hours(newest - latest), heat, traits

    def _peers(
        self,
        requests: Sequence[RecommendInput],
        context: RecommendContext[Array],
        own_lines: Ints,
        moments: Ints,
    ) -> tuple[Array, Ints]:
        """Their overlaps with the user, and their lines: each (B, Q)."""
        places, shared = self._tables.places, own_lines[:, :_SHARED_PLACES]
        # A place counts for more if few go there, and if the user has just been.
        recency = 1 + 3 * np.exp2(-context.own_age[:, :_SHARED_PLACES].clip(max=100) / 6)
        weights = recency * np.exp(-places.traits[shared, 0])
        weights *= self._catalogue.public[context.own_row[:, :_SHARED_PLACES]]
        overlaps, members = _most_often(
            places.visitors.take(shared, axis=0),
            (weights * _UNIT).astype(np.uint64),
            np.array([request.member for request in requests], np.uint64),
        )
        lines = self._tables.person_lines(members, moments)
        overlap = overlaps / _UNIT / np.sqrt(self._tables.people.place_count.take(lines) + 5)
        best = np.arange(len(lines))[:, None], (-overlap).argsort(1, stable=True)[:, :PEERS]
        return overlap[best].astype(np.float32), lines[best]

    def _columns(self, rows: Ints, own_rows: Ints, candidates: Ints) -> Ints:
        if len(self._column_of) < len(self._catalogue):
            self._column_of = np.full(len(self._catalogue.public), -1, np.int32)
        column_of, own = self._column_of, own_rows.shape[1]
        numbers = np.arange(own + candidates.shape[1], dtype=np.int32)
        columns, sharing = np.empty(rows.shape, np.int64), len(rows) // len(candidates)
        for group, line in enumerate(candidates):
            column_of[line] = numbers[own:]
            for index in range(group * sharing, (group + 1) * sharing):
                before = column_of.take(own_rows[index])
                column_of[own_rows[index]] = numbers[:own]
                columns[index] = column_of.take(rows[index])
                column_of[own_rows[index]] = before
            column_of[line] = -1
        return np.where((columns < 0) | (rows == 0), len(numbers), columns)


def _most_often(visitors: Ints, weights: Ints, askers: Ints) -> tuple[Ints, Ints]:
    """Sums each member's weights (B, S) over the places that they are visitors (B, S, V) of.

    Returns the greatest sums and their members, each (B, _SHORTLIST), with 0 for padding.
    Both sorts are of pairs packed into integers, which is several times faster than argsort.
    """
    count, low = len(visitors), np.uint64(2**32 - 1)
    pairs = np.zeros((count, max(visitors[0].size, _SHORTLIST)), np.uint64)
    packed = visitors.astype(np.uint64) << 32 | weights[..., None]
    pairs[:, : visitors[0].size] = packed.reshape(count, -1)
    pairs.sort()
    members, so_far = pairs >> 32, (pairs & low).cumsum(1)
    is_last = np.ones(pairs.shape, bool)
    is_last[:, :-1] = members[:, :-1] != members[:, 1:]
    sums = so_far * is_last
    sums[:, 1:] -= np.maximum.accumulate(sums, axis=1)[:, :-1] * is_last[:, 1:]
    pairs = (sums << 32 | members) * ((sums > 0) & (members > 0) & (members != askers[:, None]))
    pairs.sort()
    best = pairs[:, : -_SHORTLIST - 1 : -1]
    return best >> 32, best & low


def _hours(seconds: Ints) -> Array:
    return seconds.astype(np.float32) / np.float32(3600)
