"""Finds the phrases that match a prefix, as `text.match` would, without trying each."""

from collections.abc import Iterator

from sortedcontainers import SortedList

from wherenext.domain.text import LATER_WORD, START, TYPO, corrections, word_starts

_LAST = chr(0x10FFFF)


class PrefixIndex:
    def __init__(self) -> None:
        self._starts: SortedList[tuple[str, int, int]] = SortedList()  # text, row, kind of match
        self._rows: set[int] = set()
        self._pending: list[tuple[str, int, int]] = []  # added in bulk, which is much faster

    def add(self, key: str, row: int) -> None:
        if row not in self._rows:
            self._rows.add(row)
            whole, *later = word_starts(key)
            self._pending += (whole, row, START), *((text, row, LATER_WORD) for text in later)

    def find(self, prefix: str, with_typos: bool) -> dict[int, int]:
        """Each matching row's best kind of match."""
        self._starts.update(self._pending)  # even for no prefix, so that a warm-up sorts them
        self._pending.clear()
        if not prefix:
            return dict.fromkeys(self._rows, START)
        found: dict[int, int] = {}
        for meant in self._corrections(prefix) if with_typos else ():
            found.update((row, TYPO) for _, row, _ in self._starting(meant))
        for _, row, kind in self._starting(prefix):
            found[row] = min(kind, found.get(row, kind))
        return found

    def _starting(self, prefix: str) -> Iterator[tuple[str, int, int]]:
        return self._starts.irange((prefix, 0, 0), (prefix + _LAST, 0, 0))

    def _corrections(self, prefix: str) -> set[str]:
        """Walks the sorted texts as a trie, trying only the characters that really follow."""
        found: set[str] = set()
        for at in range(len(prefix)):
            head = beyond = prefix[:at]
            while entry := next(self._starts.irange((beyond, 0, 0), (head + _LAST, 0, 0)), None):
                meant = entry[0][at : at + 1]
                found.update(corrections(prefix, at, meant))
                beyond = head + (meant + _LAST * 2 if meant else "\0")
        return found
