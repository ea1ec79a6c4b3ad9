"""How typed text is compared with names and queries."""

import re
import unicodedata
import zlib
from itertools import compress, repeat

import numpy as np

from wherenext.common.arrays import Array

START, LATER_WORD, TYPO, NO_MATCH = range(4)  # kinds of match, best first
TYPO_LENGTHS = range(4, 65)  # of the prefixes in which a typo is forgiven
TOKENS, TOKEN_BUCKETS = 24, 8192

_APOSTROPHES = re.compile("['`´ʻʼ‘’′]")
# Only on Latin letters: in kana and in Cyrillic the same kind of mark makes another letter.
_LATIN_ACCENTS = re.compile("(?<=[a-zæø])[\u0300-\u036f]+")
_SEPARATORS = re.compile(r"[\s\x00-\x1f!\"(),\-./:;?\[\]_{|}«»–—“”、。〈-】〜・]+")
_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "&": " & "}
    | {chr(code): chr(code + 0x60) for code in range(0x3041, 0x3097)}  # hiragana as katakana
)
# Thai, Lao, kana and Han: each range's first and last code point.
_UNSPACED_RANGES = (
    *((0x0E00, 0x0EFF), (0x3005, 0x3005), (0x30A0, 0x30FF)),
    *((0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)),
)
_UNSPACED = "".join(f"{first:c}-{last:c}" for first, last in _UNSPACED_RANGES)
_UNSPACED_BOUNDS = np.array([(first, last + 1) for first, last in _UNSPACED_RANGES], "u4").ravel()
_LATER_WORD = re.compile(f"(?<= ).|(?<=.)[{_UNSPACED}]|(?<=[{_UNSPACED}])[^ ]")


def fold(text: str) -> str:
    """Without case, width, Latin accents, apostrophes or punctuation. Stored keys depend on it."""
    plain = text.translate(_PLAIN_ASCII) if text.isascii() else _plain(text)
    return tidy(plain) or tidy(text)  # text that is all punctuation stands for itself


def _plain(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", _APOSTROPHES.sub("", text)).casefold()
    bare = unicodedata.normalize("NFC", _LATIN_ACCENTS.sub("", _APOSTROPHES.sub("", decomposed)))
    return _SEPARATORS.sub(" ", bare.translate(_LETTERS))


# In ASCII no character depends on its neighbours, so a table does the same several times faster.
_PLAIN_ASCII = [_plain(chr(code)) or None for code in range(128)]


def fold_prefix(prefix: str) -> str:
    """A space after a word says that the word is complete."""
    folded = fold(prefix)
    return folded + " " if folded and prefix[-1].isspace() else folded


def tidy(text: str) -> str:
    return " ".join(text.split())


def word_starts(key: str, length: int) -> list[str]:
    """That much of the key from each word on. In unspaced scripts any character may start one."""
    text, later = key + " ", map(re.Match.start, _LATER_WORD.finditer(key))
    return [text[at : at + length] for at in (0, *later)]


def match(key: str, prefix: str, with_typos: bool) -> int:
    return match_each([key], prefix, with_typos)[0]


def match_each(keys: list[str], prefix: str, with_typos: bool) -> list[int]:
    """Each key's best kind of match."""
    if not prefix:
        return [START] * len(keys)
    word = prefix.rstrip()
    kinds = [_exact_match(key, prefix) if word in key else NO_MATCH for key in keys]
    if with_typos:
        # A quick filter: with one typo, at least one half of the prefix still appears unchanged.
        head, tail = prefix[: len(prefix) // 2].rstrip(), prefix[len(prefix) // 2 + 1 :].rstrip()
        tried = [n for n, k in enumerate(keys) if (head in k or tail in k) and kinds[n] == NO_MATCH]
        for n in compress(tried, _have_one_typo([keys[n] for n in tried], prefix)):
            kinds[n] = TYPO
    return kinds


def _exact_match(key: str, prefix: str) -> int:
    text = key + " "
    if text.startswith(prefix):
        return START
    if key.isascii():  # its words start only after spaces
        return LATER_WORD if " " + prefix in text else NO_MATCH
    starts = map(re.Match.start, _LATER_WORD.finditer(key, text.find(prefix)))
    return LATER_WORD if any(map(text.startswith, repeat(prefix), starts)) else NO_MATCH


def _have_one_typo(keys: list[str], prefix: str) -> list[bool]:
    """Tries every word of every key at once, so that no text is slow, however it repeats itself.

    This is the bitap algorithm. Each integer is a set of positions in the joined keys.
    """
    if not keys:
        return []
    text = "\n" + " \n".join(keys) + " \n"  # no key or prefix holds a newline
    unspaced, ends, spaces, *found = _positions(text, "\n " + prefix)
    starts = (ends | spaces) << 1 | unspaced | unspaced << 1 & ~spaces  # as _LATER_WORD has them
    inside = ends ^ (1 << len(text)) - 1
    # Where the next character must be, after typing so far with no typo and with at most one.
    exact, typo, skipped = starts, 0, 0
    for here in found:
        extra, wrong = exact, (exact & inside) << 1
        swapped = (skipped & here) << 2
        skipped = (wrong & here) >> 1  # this character fits if one before it is left out
        typo = (typo & here) << 1 | extra | wrong | skipped << 2 | swapped
        exact = (exact & here) << 1
    matched, start = [], 1
    for key in keys:
        matched.append(bool(typo >> start & (1 << len(key) + 2) - 1))
        start += len(key) + 2
    return matched


def _positions(text: str, characters: str) -> list[int]:
    """Where unspaced scripts are, and then each of the characters. Bit n stands for `text[n]`."""
    codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
    unspaced = 0 if text.isascii() else _bits(_UNSPACED_BOUNDS.searchsorted(codes, "right") & 1)
    found = {each: _bits(codes == ord(each)) for each in set(characters) if each in text}
    return [unspaced, *(found.get(each, 0) for each in characters)]


def _bits(is_set: Array) -> int:
    return int.from_bytes(np.packbits(is_set, bitorder="little"), "little")


def tokens(key: str) -> list[int]:
    """Hashed words, then character trigrams, so that text never seen before still has a meaning."""
    spaced, pieces = f" {key} ", key.split(maxsplit=TOKENS // 4)[: TOKENS // 4]
    pieces += [spaced[at : at + 3] for at in range(min(len(key), TOKENS - len(pieces)))]
    numbers = [1 + zlib.crc32(piece.encode()) % (TOKEN_BUCKETS - 1) for piece in pieces]
    return numbers + [0] * (TOKENS - len(numbers))
