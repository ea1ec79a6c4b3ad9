"""The phrases that each request of a batch may be offered: the user's own, then public ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wherenext.common.arrays import Array, Bools, Floats, Ints
from wherenext.domain.text import NO_MATCH, TYPO_LENGTHS, match_each
from wherenext.ranking.base import allowed_choices, pad_rows
from wherenext.ranking.suggest.candidates import SuggestCandidates
from wherenext.ranking.suggest.inputs import KIND_PENALTY, SuggestContext
from wherenext.ranking.suggest.own_phrases import FIRST_PRIVATE_ROW, catalogue_rows
from wherenext.ranking.suggest.request import SuggestInput


class Matches(NamedTuple):
    candidates: Ints  # (B, C)
    penalty: Floats  # (B, S + C) for the kind of match
    allowed: Bools  # (B, S + C)


def matches(
    source: SuggestCandidates, requests: Sequence[SuggestInput], context: SuggestContext[Array]
) -> Matches:
    found = [_matches(source, *pair) for pair in zip(requests, context.here, strict=True)]
    candidates, own = pad_rows([rows for rows, _, _ in found]), context.own_row.shape[1]
    kinds = np.full((len(requests), own + candidates.shape[1]), NO_MATCH, np.float32)
    kinds[:, own:] = pad_rows([row_kinds for _, row_kinds, _ in found], NO_MATCH)
    for line, (_, _, own_kinds) in zip(kinds, found, strict=True):
        line[: len(own_kinds)] = own_kinds
    allowed = allowed_choices(source.phrases, catalogue_rows(context.own_row), candidates)
    allowed[:, :own] |= context.own_row >= FIRST_PRIVATE_ROW
    return Matches(candidates, kinds * KIND_PENALTY, allowed & (kinds != NO_MATCH))


def _matches(
    source: SuggestCandidates, request: SuggestInput, here: Floats
) -> tuple[Ints, Ints, list[int]]:
    """Public rows and their kinds of match, then the kind for each of the user's own."""
    prefix, dismissed = request.prefix, request.dismissed.phrases

    def public(with_typos: bool) -> tuple[Ints, Ints]:
        rows, kinds = source.matching(prefix, with_typos, here)
        kept = np.isin(rows, list(dismissed), invert=True) if dismissed else slice(None)
        return rows[kept], kinds[kept]

    rows, kinds = public(with_typos=False)
    # Typos come last, so they matter only to a list that is not yet full.
    with_typos = len(rows) < request.limit and len(prefix.rstrip()) in TYPO_LENGTHS
    if with_typos:
        rows, kinds = public(with_typos=True)
    keys, own = source.phrases.keys, request.history.rows.tolist()
    own_keys = [keys[row] if row < FIRST_PRIVATE_ROW else request.own[row].key for row in own]
    own_kinds = match_each(own_keys, prefix, with_typos)
    if dismissed:
        own_kinds = [NO_MATCH if r in dismissed else k for r, k in zip(own, own_kinds, strict=True)]
    return rows, kinds, own_kinds
