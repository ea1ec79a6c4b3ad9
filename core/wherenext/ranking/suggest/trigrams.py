"""Which characters complete a run of three, somewhere in the phrases."""

import numpy as np

from wherenext.common.arrays import Ints

_BITS = 21  # of a code point


class Trigrams:
    """Each is an integer in a sorted array, with the character that is asked for last."""

    def __init__(self) -> None:
        self._firsts: Ints = np.zeros(0, np.int64)
        self._middles: Ints = np.zeros(0, np.int64)

    def add(self, text: str) -> None:
        codes = np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.int64)
        first, middle, last = codes[:-2], codes[1:-1], codes[2:]
        self._firsts = _merged(self._firsts, (middle << _BITS | last) << _BITS | first)
        self._middles = _merged(self._middles, (first << _BITS | last) << _BITS | middle)

    def before(self, middle: str, last: str) -> list[str]:
        """Ascending."""
        return _completions(self._firsts, middle, last)

    def between(self, first: str, last: str) -> list[str]:
        """Ascending."""
        return _completions(self._middles, first, last)


def _merged(known: Ints, added: Ints) -> Ints:
    added = np.unique(added)
    at = known.searchsorted(added)
    is_new = at == known.searchsorted(added, "right")
    return np.insert(known, at[is_new], added[is_new])


def _completions(trigrams: Ints, one: str, other: str) -> list[str]:
    least = (ord(one) << _BITS | ord(other)) << _BITS
    start, end = trigrams.searchsorted([least, least + (1 << _BITS)]).tolist()
    return [chr(trigram - least) for trigram in trigrams[start:end].tolist()]
