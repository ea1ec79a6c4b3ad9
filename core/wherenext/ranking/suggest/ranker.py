"""Runs a Suggest model over the phrases that match each prefix."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.domain.text import NO_MATCH, TYPO_FROM, match_each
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
)
from wherenext.ranking.suggest.request import SuggestInput
from wherenext.ranking.vocabulary import Vocabulary


class SuggestRanker:
    def __init__(self, network: Network, vocabulary: Vocabulary, phrases: PhraseCatalogue) -> None:
        self._network, self._phrases, self._candidates = (
            network,
            phrases,
            SuggestCandidates(phrases),
        )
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
        choices = SuggestChoices(
            **self.gathered(context, candidates),
            choice_km=km,
            choice_destination_km=destination_km,
            choice_penalty=kinds * KIND_PENALTY,
            allowed=allowed_choices(phrases, context.own_row, candidates) & (kinds != NO_MATCH),
        )
        return context, choices, candidates

    def gathered(self, context: SuggestContext[Array], rows: Ints) -> dict[str, Any]:
        return self._vectors.of_choices(context.own_row, rows)

    def _matches(self, request: SuggestInput, here: Floats) -> tuple[Ints, Ints, list[int]]:
        """Public rows and their kinds of match, then the kind for each of the user's own."""
        phrases, prefix = self._phrases, request.prefix
        rows, kinds = self._candidates.matching(prefix, False, here)
        # Typos come last, so they matter only to a list that is not yet full.
        with_typos = len(rows) < request.limit and len(prefix.rstrip()) >= TYPO_FROM
        if with_typos:
            rows, kinds = self._candidates.matching(prefix, True, here)
        own = list(map(phrases.keys.__getitem__, request.history.rows.tolist()))
        return rows, kinds, match_each(own, prefix, with_typos)
