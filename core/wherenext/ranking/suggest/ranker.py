"""Runs a Suggest model over the phrases that match each prefix."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from wherenext.common.arrays import Array, Bools, Floats, Ints
from wherenext.ranking.base import Network, Ranking, Vectors, rank, spare
from wherenext.ranking.place_types import IS_UNWANTED
from wherenext.ranking.suggest.candidates import SuggestCandidates
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.inputs import (
    SuggestChoices,
    SuggestContext,
    build_suggest_context,
    choice_distances,
    phrase_features,
    private_features,
)
from wherenext.ranking.suggest.matching import matches
from wherenext.ranking.suggest.own_phrases import catalogue_rows
from wherenext.ranking.suggest.request import SuggestInput
from wherenext.ranking.vocabulary import Vocabulary


class SuggestRanker:
    def __init__(self, network: Network, vocabulary: Vocabulary, phrases: PhraseCatalogue) -> None:
        self._network, self._vocabulary, self._phrases = network, vocabulary, phrases
        self._candidates = SuggestCandidates(phrases)
        self._vectors = Vectors(network, phrases, partial(phrase_features, phrases, vocabulary))

    def rank(self, requests: Sequence[SuggestInput]) -> Ranking:
        return rank(self._network, *self.inputs(requests), max(s.limit for s in requests))

    def inputs(
        self, requests: Sequence[SuggestInput]
    ) -> tuple[SuggestContext[Array], SuggestChoices[Array], Ints]:
        phrases = self._phrases
        phrases.follow_catalogue()
        context = build_suggest_context(requests, phrases)
        candidates, penalty, allowed = matches(self._candidates, requests, context)
        people = phrases.searcher_count.take(candidates) + phrases.visitor_count.take(candidates)
        is_unwanted = IS_UNWANTED.take(phrases.types.take(candidates)) & (people == 0)
        own = context.own_row.shape[1]
        spare(allowed[:, own:], is_unwanted, [not request.prefix for request in requests])
        km, destination_km = choice_distances(phrases, context, candidates)
        own_rows = catalogue_rows(context.own_row)
        is_private = own_rows != context.own_row
        own_vector = self._vectors.current().take(own_rows, axis=0)
        if is_private.any():
            own_vector[is_private] = self._encode_private(requests, context.own_row, is_private)
        choices = SuggestChoices(
            own_vector=own_vector,
            **self.gathered(context, candidates),
            choice_km=km,
            choice_destination_km=destination_km,
            choice_penalty=penalty,
            allowed=allowed,
        )
        return context, choices, candidates

    def gathered(self, context: SuggestContext[Array], rows: Ints) -> dict[str, Any]:
        """The inputs that stay on the network's device."""
        return {"candidate_vector": self._vectors.take(rows)}

    def _encode_private(
        self, requests: Sequence[SuggestInput], rows: Ints, chosen: Bools
    ) -> Floats:
        """These vectors are made for one batch, and kept nowhere."""
        wanted = zip(chosen.nonzero()[0].tolist(), rows[chosen].tolist(), strict=True)
        private = [requests[line].own[row] for line, row in wanted]
        return self._network.encode(private_features(self._vocabulary, private))
