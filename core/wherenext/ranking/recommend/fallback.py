"""Ranks places without a model: for users with no history, and for a system that has none yet."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from wherenext.common import geo
from wherenext.common.arrays import Array, Bools, Floats, Ints
from wherenext.ranking import counting
from wherenext.ranking.base import REFUSED, Ranking, pad_rows, travel_penalty, union
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.counting import pick
from wherenext.ranking.local_places import POOL_SIZE, LocalPlaces, nearness
from wherenext.ranking.opening_table import CLOSED, OPEN, UNKNOWN
from wherenext.ranking.recommend.candidates import allowed_places
from wherenext.ranking.recommend.inputs import RecommendContext, build_recommend_context
from wherenext.ranking.recommend.listable import enough_of, has_enough, passing_rows, with_boosted
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.spatial_index import SpatialIndex

_DISCOVERY = 1.0  # the weight of all candidates together, where a recent visit has about 1
_TASTES_FETCHED = 3
# Factors, for each such place that is higher in the list.
_SAME_CATEGORY, _SAME_TYPE = 0.85, 0.85
_MOST_ALIKE = counting.MOST_REPEATS * math.log(_SAME_CATEGORY * _SAME_TYPE)


class RecommendFallback:
    """The user's own places, then others that are worth a visit, near, plausible at that hour and
    of kinds that the user goes to."""

    def __init__(self, catalogue: Catalogue, spatial_index: SpatialIndex) -> None:
        self._catalogue, self._spatial_index = catalogue, spatial_index
        self._local = LocalPlaces(catalogue, spatial_index)

    def rank(self, requests: Sequence[RecommendInput]) -> Ranking:
        catalogue = self._catalogue
        requests = list(map(self._located, requests))
        context = build_recommend_context(requests, catalogue)
        tastes = list(map(self._tastes, requests))
        pools = map(self._candidates, requests, context.here, tastes)
        candidates = pad_rows(list(map(with_boosted, requests, pools)))
        allowed = allowed_places(catalogue, requests, context.own_row, candidates)
        rows, own = np.hstack([context.own_row, candidates]), context.own_row.shape[1]
        minutes = catalogue.local_minutes(rows, np.array([request.time for request in requests]))

        # Every choice gets a score that holds at any hour, and a factor for the hours of its week.
        scores = self._lasting_scores(context, rows, allowed, tastes)
        is_own = np.arange(rows.shape[1]) < own
        states = catalogue.opening.weekly_states(catalogue.schedules.take(rows), minutes)
        hourly = self._hourly_scores(rows, is_own, states, minutes)
        scores += hourly
        counting.share_out(scores[:, own:], _DISCOVERY)

        # The best get their exact hours, and then make room for other categories.
        columns = counting.shortlist(scores)
        best, minutes, is_own = pick(rows, columns), pick(minutes, columns), columns < own
        states = catalogue.opening.states(catalogue.schedules[best], minutes)
        is_in_use = catalogue.visit_times.is_busy_at_odd_hour(best, catalogue.types[best], minutes)
        states[is_in_use & (states == UNKNOWN)] = OPEN
        final = pick(scores, columns) - pick(hourly, columns)
        final += self._hourly_scores(best, is_own, states, minutes)
        is_varied = ~is_own & (states != CLOSED)
        for groups, factor in (
            (catalogue.category_sets[best], _SAME_CATEGORY),
            (catalogue.types[best], _SAME_TYPE),
        ):
            final += counting.variety(groups, is_varied & (groups > 0), factor)
        scores[:, own:] += _MOST_ALIKE  # or those beyond the best would overtake them
        limit = max(request.limit for request in requests)
        return counting.ranking(context, rows, scores, columns, final, limit)

    def _located(self, request: RecommendInput) -> RecommendInput:
        """Someone who could be anywhere gets places near what they last looked at."""
        if request.here or len(request.history.rows) or not len(request.interactions.rows):
            return request
        looked_at = self._catalogue.places[request.interactions.rows[0]]
        return replace(request, here=self._catalogue.position(looked_at.location))

    def _tastes(self, request: RecommendInput) -> dict[int, float]:
        rows = request.history.rows if len(request.history.rows) else request.interactions.rows
        return counting.tastes(self._catalogue, self._catalogue.category_sets[rows])

    def _candidates(self, request: RecommendInput, here: Floats, tastes: dict[int, float]) -> Ints:
        catalogue, local, filters = self._catalogue, self._local, request.filters
        if filters and filters.only is not None:
            return filters.only
        if not filters or not filters.is_narrow:
            favoured = (local.around(here, each) for each in islice(tastes, _TASTES_FETCHED))
            rows = union([local.around(here), *favoured])
            if has_enough(catalogue, request, rows):
                return rows
        nearby, everywhere = passing_rows(catalogue, self._spatial_index, request, here)
        rows = nearby if everywhere is None else local.further(nearby, everywhere, here)
        return enough_of(catalogue, request, rows, lambda some: local.best(some, here, POOL_SIZE))

    def _lasting_scores(
        self,
        context: RecommendContext[Array],
        rows: Ints,
        allowed: Bools,
        tastes: list[dict[int, float]],
    ) -> Floats:
        catalogue, own = self._catalogue, context.own_row.shape[1]
        products = catalogue.points.take(rows, axis=0) @ context.here[..., None]
        km = geo.chord_of_product(products[..., 0]) * context.here.any(1, keepdims=True)
        km = km.astype(np.float32)
        weights = catalogue.worth.take(rows) * nearness(km)
        for line, some, favoured in zip(weights, rows, tastes, strict=True):
            if favoured:
                sets = catalogue.category_sets.take(some)
                line *= counting.liking(catalogue, favoured, sets)
        weights[:, :own] = counting.own_weights(context, km[:, :own])
        return np.where(allowed, np.log(weights + 1e-30) - travel_penalty(km), np.float32(REFUSED))

    def _hourly_scores(self, rows: Ints, is_own: Bools, states: Array, minutes: Ints) -> Floats:
        """When the user goes to their own places says more than what is usual for the type."""
        factors = counting.plausibility(states, self._catalogue.types.take(rows), minutes)
        if_own = np.where(states == CLOSED, np.float32(counting.IF_CLOSED), np.float32(1))
        scores: Floats = np.log(np.where(is_own, if_own, factors))
        return scores
