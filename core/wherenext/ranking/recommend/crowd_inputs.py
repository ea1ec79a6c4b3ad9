"""A Recommend model's inputs from the crowd. Training, evaluation and serving all build them here.

None depends on who was at a place: scores are served, so they would give that person away.
wherenext.ranking.base names the shapes.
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


class CrowdInputs:
    def __init__(self, catalogue: Catalogue, vocabulary: Vocabulary) -> None:
        """Those who have only interacted with a place count if the model has learnt any kind."""
        with_interest = vocabulary.size("interactions") > 1
        self._tables = tables_of(catalogue, with_interest)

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
        return CrowdChoices(
            *choices,
            _hours(np.maximum(asked - newest[:, 0], 0)),
            waves(context.hour).T.copy(),
            *self._at_places(own, newest),
            *self._at_places(tables.place_lines(candidates, moments), newest),
        )

    def _at_places(self, lines: Ints, newest: Ints) -> tuple[Array, Array, Array]:
        latest, heat, traits = (column.take(lines, axis=0) for column in self._tables.places)
        return _hours(newest - latest), heat, traits


def _hours(seconds: Ints) -> Array:
    return seconds.astype(np.float32) / np.float32(3600)
