"""Runs a Suggest model over the phrases that match each prefix."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from wherenext.common.arrays import Array, Bools, Floats, Ints
from wherenext.domain.text import NO_MATCH, TYPO_LENGTHS, match_each
from wherenext.ranking.base import (
    Network,
    Ranking,
    Vectors,
    allowed_choices,
    pad_rows,
    rank,
)
from wherenext.ranking.suggest.candidates import SuggestCandidates
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.inputs import (
    KIND_PENALTY,
    SuggestChoices,
    SuggestContext,
    build_suggest_context,
    choice_distances,
    phrase_features,
    private_features,
)
from wherenext.ranking.suggest.own_phrases import FIRST_PRIVATE_ROW, catalogue_rows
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
        found = [self._matches(*pair) for pair in zip(requests, context.here, strict=True)]
        candidates, own = pad_rows([rows for rows, _, _ in found]), context.own_row.shape[1]
        kinds = np.full((len(requests), own + candidates.shape[1]), NO_MATCH, np.float32)
        kinds[:, own:] = pad_rows([row_kinds for _, row_kinds, _ in found], NO_MATCH)
        for line, (_, _, own_kinds) in zip(kinds, found, strict=True):
            line[: len(own_kinds)] = own_kinds

        km, destination_km = choice_distances(phrases, context, candidates)
        own_rows = catalogue_rows(context.own_row)
        is_private = own_rows != context.own_row
        allowed = allowed_choices(phrases, own_rows, candidates)
        allowed[:, :own] |= is_private
        own_vector = self._vectors.current().take(own_rows, axis=0)
        if is_private.any():
            own_vector[is_private] = self._encode_private(requests, context.own_row, is_private)
        choices = SuggestChoices(
            own_vector=own_vector,
            **self.gathered(context, candidates),
            choice_km=km,
            choice_destination_km=destination_km,
            choice_penalty=kinds * KIND_PENALTY,
            allowed=allowed & (kinds != NO_MATCH),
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

    def _matches(self, request: SuggestInput, here: Floats) -> tuple[Ints, Ints, list[int]]:
        """Public rows and their kinds of match, then the kind for each of the user's own."""
        phrases, prefix = self._phrases, request.prefix
        rows, kinds = self._candidates.matching(prefix, False, here)
        # Typos come last, so they matter only to a list that is not yet full.
        with_typos = len(rows) < request.limit and len(prefix.rstrip()) in TYPO_LENGTHS
        if with_typos:
            rows, kinds = self._candidates.matching(prefix, True, here)
        keys, own = phrases.keys, request.history.rows.tolist()
        own_keys = [keys[row] if row < FIRST_PRIVATE_ROW else request.own[row].key for row in own]
        return rows, kinds, match_each(own_keys, prefix, with_typos)
