"""Ranks phrases without a model: for users with no history, and for a system that has none yet."""

from collections.abc import Sequence

import numpy as np

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.ranking import counting
from wherenext.ranking.base import REFUSED, Ranking, travel_penalty
from wherenext.ranking.counting import pick
from wherenext.ranking.opening_table import UNKNOWN
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.inputs import SuggestContext, build_suggest_context
from wherenext.ranking.suggest.local_phrases import LocalPhrases
from wherenext.ranking.suggest.matching import matches
from wherenext.ranking.suggest.own_phrases import catalogue_rows
from wherenext.ranking.suggest.request import SuggestInput

_DISCOVERY = 0.1  # the weight of all candidates together, where a recent query has about 1
_LATEST = 1.5  # people often repeat the query that they have just made
_HOURS_ONCE_TYPED = 0.3  # a power: people look up places that are closed, too
# Factors, for each such phrase that is higher in the list.
_SAME_CHAIN, _SAME_TYPE, _ANOTHER_LABEL = 0.1, 0.8, 0.6


class SuggestFallback:
    """The user's own queries, then the names, categories and brands of the places that
    Recommend's fallback favours, and what many search for."""

    def __init__(self, phrases: PhraseCatalogue) -> None:
        self._phrases, self._local = phrases, LocalPhrases(phrases)

    def rank(self, requests: Sequence[SuggestInput]) -> Ranking:
        phrases = self._phrases
        phrases.follow_catalogue()
        context = build_suggest_context(requests, phrases)
        candidates, penalty, allowed = matches(self._local, requests, context)
        rows, own = np.hstack([context.own_row, candidates]), context.own_row.shape[1]
        km = phrases.nearest_km(catalogue_rows(rows), context.here)

        weights = np.hstack(
            [
                counting.own_weights(context, km[:, :own].clip(0)),
                self._candidate_weights(requests, context, candidates, km[:, own:]),
            ]
        )
        weights[:, 0] *= _LATEST
        scores = np.log(weights + 1e-30) - travel_penalty(km)
        scores[~allowed] = REFUSED
        counting.share_out(scores[:, own:], _DISCOVERY)
        scores -= penalty

        columns = counting.shortlist(scores)
        best, final = catalogue_rows(pick(rows, columns)), pick(scores, columns)
        is_varied = (columns >= own) & np.array([[not request.prefix] for request in requests])
        types, is_label = phrases.types[best], ~phrases.names_a_place[best]
        chains = phrases.catalogue.chains[phrases.best_places[best]]
        final += counting.variety(chains, is_varied & (chains > 0), _SAME_CHAIN)
        final += counting.variety(types, is_varied & (types > 0), _SAME_TYPE)
        final += counting.variety(0 * types, (columns >= own) & is_label, _ANOTHER_LABEL)
        limit = max(request.limit for request in requests)
        return counting.ranking(context, rows, scores, columns, final, limit)

    def _candidate_weights(
        self,
        requests: Sequence[SuggestInput],
        context: SuggestContext[Array],
        rows: Ints,
        km: Floats,
    ) -> Floats:
        phrases, catalogue = self._phrases, self._phrases.catalogue
        weights = self._hourly_weights(requests, context, rows)
        for line, request in enumerate(requests):
            if request.prefix:
                weights[line] **= _HOURS_ONCE_TYPED
            some = rows[line]
            weights[line] *= self._local.weights(some, km[line], request.prefix, context.here[line])
            own_sets = phrases.category_sets[catalogue_rows(request.history.rows)]
            if favoured := counting.tastes(catalogue, own_sets):
                sets = phrases.category_sets.take(some)
                weights[line] *= counting.liking(catalogue, favoured, sets)
        return weights

    def _hourly_weights(
        self, requests: Sequence[SuggestInput], context: SuggestContext[Array], rows: Ints
    ) -> Floats:
        """By the hours of the place of that name, if there is only one, or else by its type."""
        phrases, catalogue = self._phrases, self._phrases.catalogue
        places = phrases.best_places.take(rows)
        minutes = catalogue.local_minutes(places, np.array([request.time for request in requests]))
        states = catalogue.opening.weekly_states(catalogue.schedules.take(places), minutes)
        states[phrases.place_counts.take(rows) > 1] = UNKNOWN
        minutes = np.where(places > 0, minutes, (context.hour[:, None] * 60).astype(np.int32))
        weights = counting.plausibility(states, phrases.types.take(rows), minutes)
        # Without a position, the user's hour is not known.
        return np.where(context.here.any(1, keepdims=True), weights, np.float32(1))
