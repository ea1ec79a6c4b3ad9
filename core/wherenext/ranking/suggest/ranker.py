"""Runs a query model over the phrases that match each prefix."""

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
    rank,
    side_by_side,
)
from wherenext.ranking.suggest.candidates import PhraseCandidates
from wherenext.ranking.suggest.catalogue import PhraseBook
from wherenext.ranking.suggest.inputs import (
    KIND_PENALTY,
    QueryChoices,
    QueryContext,
    build_query_context,
    choice_distances,
    phrase_facts,
)
from wherenext.ranking.suggest.request import Search
from wherenext.ranking.vocabulary import Vocabulary


class PhraseRanker:
    def __init__(self, network: Network, vocabulary: Vocabulary, book: PhraseBook) -> None:
        self._network, self._book, self._candidates = network, book, PhraseCandidates(book)
        self._vectors = Vectors(network, book, partial(phrase_facts, book, vocabulary))

    def rank(self, searches: Sequence[Search]) -> Ranking:
        return rank(self._network, *self.inputs(searches), max(s.limit for s in searches))

    def inputs(
        self, searches: Sequence[Search]
    ) -> tuple[QueryContext[Array], QueryChoices[Array], Ints]:
        book = self._book
        book.follow_catalogue()
        context = build_query_context(searches, book)
        found = [self._matches(*pair) for pair in zip(searches, context.here, strict=True)]
        candidates, own = side_by_side([rows for rows, _, _ in found]), context.own_row.shape[1]
        kinds = np.full((len(searches), own + candidates.shape[1]), NO_MATCH, np.float32)
        kinds[:, own:] = side_by_side([row_kinds for _, row_kinds, _ in found], NO_MATCH)
        for line, (_, _, own_kinds) in zip(kinds, found, strict=True):
            line[: len(own_kinds)] = own_kinds

        km, destination_km = choice_distances(book, context, candidates)
        choices = QueryChoices(
            **self.gathered(context, candidates),
            choice_km=km,
            choice_destination_km=destination_km,
            choice_penalty=kinds * KIND_PENALTY,
            allowed=allowed_choices(book, context.own_row, candidates) & (kinds != NO_MATCH),
        )
        return context, choices, candidates

    def gathered(self, context: QueryContext[Array], rows: Ints) -> dict[str, Any]:
        return self._vectors.of_choices(context.own_row, rows)

    def _matches(self, search: Search, here: Floats) -> tuple[Ints, Ints, list[int]]:
        """Public rows and their kinds of match, then the kind for each of the user's own."""
        book, prefix = self._book, search.prefix
        rows, kinds = self._candidates.matching(prefix, False, here)
        # Typos come last, so they matter only to a list that is not yet full.
        forgiving = len(rows) < search.limit and len(prefix.rstrip()) >= TYPO_FROM
        if forgiving:
            rows, kinds = self._candidates.matching(prefix, True, here)
        own = list(map(book.keys.__getitem__, search.trail.rows.tolist()))
        return rows, kinds, match_each(own, prefix, forgiving)
