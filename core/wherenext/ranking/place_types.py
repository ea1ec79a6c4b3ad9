"""The broad type of a place, from the words of its categories: see `place_types.toml`."""

import re
import tomllib
from collections.abc import Iterable
from functools import lru_cache
from importlib.resources import files

import numpy as np

from wherenext.domain.text import fold

_TYPES = tomllib.loads(files(__package__).joinpath("place_types.toml").read_text(encoding="utf-8"))
_NEVER = 0.1  # what an hour's 0 stands for
_LONGEST_TERM = 3  # in words

NAMES = list(_TYPES)
APPEAL = np.array([each["appeal"] for each in _TYPES.values()], np.float32)
IS_UNWANTED = np.array([name in ("errand", "unwanted") for name in _TYPES])
# (types, 24): how likely a visit is at each local hour, up to 1.
USUAL_HOURS = np.array(
    [[max(int(n), _NEVER) / 9 for n in each["hours"] if n != " "] for each in _TYPES.values()],
    np.float32,
)
_TERMS = [
    {
        fold(term): number
        for number, each in enumerate(_TYPES.values())
        for term in filter(None, each.get(strength, "").split(","))
    }
    for strength in ("words", "vague")
]


def type_of(categories: Iterable[str]) -> int:
    """That of the first category that has a known word, or else 0."""
    return next(filter(None, map(_type_of_path, categories)), 0)


@lru_cache(maxsize=8192)
def _type_of_path(category: str) -> int:
    """In "Parent > Child" or `key=value`, the most specific level with a known word decides."""
    for level in reversed(re.split("[>=]", category)):
        words = fold(level).split()
        for terms in _TERMS:
            for end in range(len(words), 0, -1):
                for start in range(max(end - _LONGEST_TERM, 0), end):
                    term = " ".join(words[start:end])
                    if found := terms.get(term) or terms.get(term.removesuffix("s")):
                        return found
    return 0
