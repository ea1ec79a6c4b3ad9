"""How typed text is compared with names and queries."""

import re
import unicodedata
import zlib
from functools import lru_cache

START, LATER_WORD, TYPO, NO_MATCH = range(4)  # kinds of match, best first
TYPO_FROM = 4  # characters
TOKENS, TOKEN_BUCKETS = 24, 8192

_APOSTROPHES = re.compile("['`´ʻʼ‘’′]")
# Only on Latin letters: in kana and in Cyrillic the same kind of mark makes another letter.
_LATIN_ACCENTS = re.compile("(?<=[a-zæø])[\u0300-\u036f]+")
_SEPARATORS = re.compile(r"[\s\x00-\x1f!\"(),\-./:;?\[\]_{|}«»–—“”、。〈-】〜・]+")
_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "&": " & "}
    | {chr(code): chr(code + 0x60) for code in range(0x3041, 0x3097)}  # hiragana as katakana
)
_UNSPACED = "\u0e00-\u0eff\u3005\u30a0-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_LATER_WORD = re.compile(f"(?<= ).|(?<=.)[{_UNSPACED}]|(?<=[{_UNSPACED}])[^ ]")


@lru_cache(maxsize=1 << 16)
def fold(text: str) -> str:
    """Without case, width, Latin accents, apostrophes or punctuation. Stored keys depend on it."""
    decomposed = unicodedata.normalize("NFKD", _APOSTROPHES.sub("", text)).casefold()
    plain = unicodedata.normalize("NFC", _LATIN_ACCENTS.sub("", _APOSTROPHES.sub("", decomposed)))
    # Text that is all punctuation stands for itself.
    return " ".join(_SEPARATORS.sub(" ", plain.translate(_LETTERS)).split()) or tidy(text)


def fold_prefix(prefix: str) -> str:
    """A space after a word says that the word is complete."""
    folded = fold(prefix)
    return folded + " " if folded and prefix[-1].isspace() else folded


def tidy(text: str) -> str:
    return " ".join(text.split())


@lru_cache(maxsize=1 << 16)
def word_starts(key: str) -> tuple[str, ...]:
    """The folded text from each word on. In unspaced scripts any character may start a word."""
    return (key + " ", *(key[found.start() :] + " " for found in _LATER_WORD.finditer(key)))


def match(key: str, prefix: str, with_typos: bool) -> int:
    if prefix in key + " ":
        starts = word_starts(key)
        if starts[0].startswith(prefix):
            return START
        if any(start.startswith(prefix) for start in starts):
            return LATER_WORD
    if with_typos and any(_has_one_typo(start, prefix) for start in word_starts(key)):
        return TYPO
    return NO_MATCH


def match_each(keys: list[str], prefix: str, with_typos: bool) -> list[int]:
    if not prefix:
        return [START] * len(keys)
    # A quick filter: with one typo, at least one half of the prefix must still appear unchanged.
    head = tail = prefix.rstrip()
    if with_typos:
        head, tail = prefix[: len(prefix) // 2].rstrip(), prefix[len(prefix) // 2 + 1 :].rstrip()
    return [match(k, prefix, with_typos) if head in k or tail in k else NO_MATCH for k in keys]


def corrections(prefix: str, at: int, meant: str) -> tuple[str, ...]:
    """What the prefix would be without one typo at `at`, where the character `meant` belongs."""
    head, tail = prefix[:at], prefix[at:]
    swapped = head + tail[1:2] + tail[0] + tail[2:]
    return head + meant + tail[1:], head + meant + tail, head + tail[1:], swapped


def _has_one_typo(text: str, prefix: str) -> bool:
    at = 0
    while at < len(prefix) - 1 and text[at : at + 1] == prefix[at]:
        at += 1
    return text.startswith(corrections(prefix, at, text[at : at + 1]))


def tokens(key: str) -> list[int]:
    """Hashed words, then character trigrams, so that text never seen before still has a meaning."""
    spaced = f" {key} "
    pieces = [*key.split()[: TOKENS // 4], *(spaced[at : at + 3] for at in range(len(key)))]
    numbers = [1 + zlib.crc32(piece.encode()) % (TOKEN_BUCKETS - 1) for piece in pieces[:TOKENS]]
    return numbers + [0] * (TOKENS - len(numbers))
