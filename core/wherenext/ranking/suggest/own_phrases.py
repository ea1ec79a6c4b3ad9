"""A user's queries as phrases. Those that the catalogue lacks exist only for one request."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from wherenext.common.arrays import Ints
from wherenext.domain.text import fold, tokens
from wherenext.domain.unverified import unmarked
from wherenext.ranking.suggest.catalogue import PhraseCatalogue

FIRST_PRIVATE_ROW = 1 << 30  # beyond any catalogue's; each request numbers its own from here
# Folding 100 of the longest queries can take 0.1 s, so a request reads only this much of a window.
# It is enough for 100 queries of 40 characters in any script, and for any that are in ASCII.
READING_BUDGET = 6000
_CACHE_BYTES, _ENTRY_BYTES = 8 << 20, 250


@dataclass(slots=True)
class OwnPhrase:
    text: str  # as it was typed
    key: str  # folded
    tokens: bytes  # as int16
    cost: int  # towards READING_BUDGET


def catalogue_rows(rows: Ints) -> Ints:
    """With row 0 for a private phrase: like padding, it has no count, category or place."""
    return np.where(rows < FIRST_PRIVATE_ROW, rows, 0)


class QueryReader:
    def __init__(self, phrases: PhraseCatalogue) -> None:
        self._phrases = phrases
        # Each keystroke brings the same window again. Emptied when full: an LRU is slower to read.
        self._recent: dict[str, OwnPhrase] = {}
        self._recent_bytes = 0

    def read(self, subjects: Iterable[str]) -> tuple[list[int], dict[int, OwnPhrase]]:
        """The row of each of a window's subjects, and each row's newest spelling.

        Once READING_BUDGET is spent, older queries that are not ASCII get row 0.
        """
        recent, row_of = self._recent.get, self._phrases.rows.get
        rows: list[int] = []
        own: dict[int, OwnPhrase] = {}
        private: dict[str, int] = {"": 0}
        left = READING_BUDGET
        for subject in subjects:
            if left <= 0 and not subject.isascii():
                rows.append(0)
                continue
            phrase = recent(subject) or self._parse(subject)
            key, left = phrase.key, left - phrase.cost
            row = row_of(key) or private.setdefault(key, FIRST_PRIVATE_ROW + len(private))
            rows.append(row)
            if row not in own:
                own[row] = phrase
        return rows, own

    def _parse(self, subject: str) -> OwnPhrase:
        text = unmarked(subject)  # to its author, it is the same whether or not it is verified
        key = fold(text)
        # In a longer text each character can cost more, since Unicode sorts its combining marks.
        cost = 0 if text.isascii() else max(len(text), len(key)) * (128 + len(text)) // 128
        phrase = OwnPhrase(text, key, np.array(tokens(key), np.int16).tobytes(), cost)
        if self._recent_bytes > _CACHE_BYTES:
            self._recent.clear()
            self._recent_bytes = 0
        self._recent[subject] = phrase
        self._recent_bytes += _ENTRY_BYTES + 2 * sys.getsizeof(subject) + sys.getsizeof(key)
        return phrase
