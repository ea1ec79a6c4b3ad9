"""The public phrases that match each prefix, cached so that users' prefixes cannot fill memory."""

import sys

import numpy as np
from cachetools import LRUCache

from wherenext.common.arrays import Ints
from wherenext.domain.text import match, word_starts

_MANY_MATCHES, _SHORT_PREFIX = 64, 16
_RECENT_BYTES, _ENTRY_BYTES = 2 << 20, 600


class MatchCache:
    """An entry has two lines: rows, ascending, and each one's kind of match."""

    def __init__(self) -> None:
        # Short prefixes with many matches are slow to find again, so they are kept for good and
        # kept up to date. Only the catalogue decides how many there can be.
        self._common: dict[str, Ints] = {}
        self._recent: LRUCache[tuple[str, bool], tuple[Ints, int]] = LRUCache(
            _RECENT_BYTES, getsizeof=lambda entry: entry[1]
        )

    def get(self, prefix: str, with_typos: bool) -> Ints | None:
        if not with_typos and (found := self._common.get(prefix)) is not None:
            return found
        entry = self._recent.get((prefix, with_typos))
        return entry[0] if entry else None

    def put(self, prefix: str, with_typos: bool, found: Ints) -> None:
        if not with_typos and len(prefix) <= _SHORT_PREFIX and found.shape[1] >= _MANY_MATCHES:
            self._common[prefix] = found
        elif (size := _ENTRY_BYTES + sys.getsizeof(prefix) + found.nbytes) <= _RECENT_BYTES:
            self._recent[prefix, with_typos] = found, size

    def revise(self, key: str, row: int, is_public: bool) -> None:
        """For a phrase that has just become public, or ceased to be."""
        self._recent.clear()
        starts = set(word_starts(key, _SHORT_PREFIX)) if self._common else ()
        for prefix in {start[:end] for start in starts for end in range(len(start) + 1)}:
            if (found := self._common.get(prefix)) is not None:
                at, entry = found[0].searchsorted(row), (row, match(key, prefix, False))
                self._common[prefix] = (
                    np.insert(found, at, entry, 1) if is_public else np.delete(found, at, 1)
                )
