"""Whether a place's category says that people live or take shelter there.

The words are in `dwellings.toml`. A category does not name its language, so all are tried.
"""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files

from wherenext.domain.text import fold

_LIST_SEPARATORS = re.compile(r"[;,|/；，／、،]")
_PATH_SEPARATORS = re.compile(r"[>›»→＞]")
_NAME_SEPARATORS = re.compile(r"[()\[\]:.&・（）]| [-–—] | or ", re.IGNORECASE)


@lru_cache(maxsize=4096)
def is_dwelling(category: str) -> bool:
    """Takes a name, a `key=value` tag or a "Parent > Child" path. Of a list, any one is enough."""
    return any(_is_dwelling_path(path) for path in _LIST_SEPARATORS.split(category))


def _is_dwelling_path(path: str) -> bool:
    """The most specific level that has a known word decides."""
    for level in reversed(_PATH_SEPARATORS.split(path)):
        words = fold(level.replace("=", " "))
        if _pattern("always").search(words):
            return True
        if _pattern("unless").search(words):
            return False
        # "Casa (privada)" holds two names, and "building=house" holds its value.
        names = _NAME_SEPARATORS.split(level.rpartition("=")[2])
        is_named = any(_pattern("alone").fullmatch(name) for name in (words, *map(fold, names)))
        if is_named or _pattern("usually").search(words):
            return True
    return False


@cache
def _pattern(kind: str) -> re.Pattern[str]:
    """Matches any language's terms of one kind, in folded text."""
    source = files("wherenext.domain").joinpath("dwellings.toml").read_text(encoding="utf-8")
    at_word_start, anywhere = [], []
    for language in tomllib.loads(source).values():
        for term in map(fold, language[kind].split(",")):
            if language.get("unspaced") and kind != "alone":
                anywhere.append(re.escape(term))
            elif term.startswith("*"):
                anywhere.append(_to_word_end(term[1:]))
            else:
                at_word_start.append(_to_word_end(term))
    # Spaces mark the words, because `\b` takes the vowel signs of Hindi for punctuation.
    return re.compile("|".join([f"(?<![^ ])(?:{'|'.join(at_word_start)})", *anywhere]))


def _to_word_end(term: str) -> str:
    return "[^ ]*".join(map(re.escape, term.split("*"))) + "s?(?![^ ])"
