"""Finds the phrases that match a prefix, as `text.match` would, without trying each."""

from collections.abc import Iterator

from sortedcontainers import SortedList

from wherenext.domain.text import (
    LATER_WORD,
    NO_MATCH,
    START,
    TYPO,
    TYPO_LENGTHS,
    match_each,
    word_starts,
)
from wherenext.ranking.suggest.trigrams import Trigrams

_LAST = chr(0x10FFFF)
# Characters kept from each word on, or a long phrase would take the square of its length.
# It is enough for the longest prefix with a typo, a character that it lacks, and a last space.
_INDEXED = max(TYPO_LENGTHS) + 2


class PrefixIndex:
    def __init__(self) -> None:
        self._starts: SortedList[tuple[str, int, int]] = SortedList()  # text, row, kind of match
        self._trigrams = Trigrams()
        self._keys: dict[int, str] = {}
        self._pending: list[int] = []  # added in bulk, which is much faster

    def add(self, key: str, row: int) -> None:
        if row not in self._keys:
            self._keys[row] = key
            self._pending.append(row)

    def find(self, prefix: str, with_typos: bool) -> dict[int, int]:
        """Each matching row's best kind of match. Typos need a length in TYPO_LENGTHS."""
        if self._pending:  # even for no prefix, so that a warm-up sorts them
            self._index_pending()
        if not prefix:
            return dict.fromkeys(self._keys, START)
        found: dict[int, int] = {}
        for meant in set(self._corrections(prefix)) if with_typos else ():
            found.update((row, TYPO) for _, row, _ in self._starting(meant))
        for _, row, kind in self._starting(prefix[:_INDEXED]):
            found[row] = min(kind, found.get(row, kind))
        if len(prefix) > _INDEXED:
            kinds = match_each([self._keys[row] for row in found], prefix, False)
            return {row: kind for row, kind in zip(found, kinds, strict=True) if kind != NO_MATCH}
        return found

    def _index_pending(self) -> None:
        entries = []
        for row in self._pending:
            whole, *later = word_starts(self._keys[row], _INDEXED)
            entries += [(whole, row, START), *((text, row, LATER_WORD) for text in set(later))]
        self._starts.update(entries)
        self._trigrams.add("".join([self._keys[row] + " " for row in self._pending]))
        self._pending.clear()

    def _starting(self, prefix: str, reverse: bool = False) -> Iterator[tuple[str, int, int]]:
        return self._starts.irange((prefix, 0, 0), (prefix + _LAST, 0, 0), reverse=reverse)

    def _corrections(self, prefix: str) -> Iterator[str]:
        """What the prefix could be without one typo."""
        for at in self._forks(prefix):
            head, tail = prefix[:at], prefix[at:]
            yield head + tail[1:]  # an extra character; at the end, also any other typo
            if len(tail) > 1:
                yield head + tail[1] + tail[0] + tail[2:]
                for rest in (tail[1:], tail):  # after a wrong character, and after a missing one
                    fillers = self._fillers(head, rest)
                    yield from (head + meant + rest for meant in fillers if meant != tail[0])

    def _forks(self, prefix: str) -> Iterator[int]:
        """The positions at which some text first differs from the prefix: a typo is at one."""
        first = last = ""  # of the texts that agree with it so far
        for at, typed in enumerate(prefix):
            if not first:
                if not (entry := next(self._starting(prefix[:at]), None)):
                    return
                first, last = entry[0], next(self._starting(prefix[:at], reverse=True))[0]
            if not first[at : at + 1] == last[at : at + 1] == typed:
                yield at
                first = ""

    def _fillers(self, head: str, rest: str) -> Iterator[str]:
        """Characters that follow `head`, and may precede `rest`.

        In Chinese thousands do the first, so only those that the trigrams allow are tried.
        """
        trigrams, following = self._trigrams, ""
        for meant in trigrams.between(head[-1], rest[0]) if head else trigrams.before(*rest[:2]):
            if meant > following:
                entries = self._starts.irange((head + meant, 0, 0), (head + _LAST * 2, 0, 0))
                if (entry := next(entries, None)) is None:
                    return
                following = entry[0][len(head)]
            if meant == following:
                yield meant
