import random

from hypothesis import given
from hypothesis import strategies as st

from wherenext.domain.text import (
    LATER_WORD,
    NO_MATCH,
    START,
    TYPO,
    TYPO_LENGTHS,
    fold,
    fold_prefix,
    match_each,
    word_starts,
)
from wherenext.ranking.suggest.prefix_index import PrefixIndex

LETTERS = "abc 寿司"


def plain_match(key, prefix, with_typos):
    starts = word_starts(key, len(key) + 1)
    if starts[0].startswith(prefix):
        return START
    if any(start.startswith(prefix) for start in starts):
        return LATER_WORD
    meant = []
    for at in range(len(prefix) * with_typos):
        head, tail = prefix[:at], prefix[at:]
        meant += [head + tail[1:], head + tail[1:2] + tail[0] + tail[2:]]
        meant += [head + letter + rest for letter in LETTERS for rest in (tail, tail[1:])]
    return TYPO if any(start.startswith(tuple(meant)) for start in starts) else NO_MATCH


def mistyped(text, chance):
    at, letter = chance.randrange(len(text)), chance.choice(LETTERS)
    head, tail = text[:at], text[at:]
    swapped = tail[1:2] + tail[0] + tail[2:]
    return head + chance.choice([tail, tail[1:], letter + tail, letter + tail[1:], swapped])


@given(st.integers(0, 10**6), st.sampled_from([6, 12, 90]))
def test_the_index_and_the_matcher_find_what_trying_every_correction_would(seed, length):
    chance, index, keys = random.Random(seed), PrefixIndex(), []
    texts = ["".join(chance.choices(LETTERS, k=length)) for _ in range(3)]
    for _ in range(4):
        for _ in range(3):
            key = fold(mistyped(chance.choice(texts), chance))
            keys.append(key or "a")
            index.add(keys[-1], len(keys))
        start, size = chance.randrange(4), chance.choice([1, 2, 4, 5, 8, 63, 64, 65, 66, 90])
        prefix = fold_prefix(mistyped(chance.choice(texts)[start:][:size], chance))
        for with_typos in {False, len(prefix.rstrip()) in TYPO_LENGTHS}:
            kinds = [plain_match(key, prefix, with_typos) for key in keys]
            assert match_each(keys, prefix, with_typos) == kinds
            expected = {row: kind for row, kind in enumerate(kinds, 1) if kind != NO_MATCH}
            assert index.find(prefix, with_typos) == expected


def searches_for(prefix, keys):
    """How often the sorted texts are searched to find the prefix with typos, and the rows found."""
    index, searches = PrefixIndex(), []
    for row, key in enumerate(keys, 1):
        index.add(key, row)
    search = index._starts.irange
    index._starts.irange = lambda *bounds, **how: searches.append(bounds) or search(*bounds, **how)
    rows = list(index.find(prefix, with_typos=True))
    return len(searches), rows


def test_a_typo_takes_few_searches_among_thousands_of_characters():
    chance, han = random.Random(0), [chr(0x4E00 + n) for n in range(3000)]
    keys = ["".join(chance.choices(han, k=6)) for _ in range(3000)]
    searches, rows = searches_for(keys[0][0] + "x" + keys[0][2:], keys)
    assert searches < 50 and rows == [1]


def test_a_typo_takes_few_searches_however_long_the_names():
    name = fold("the longest name that any place in this catalogue has ever been given " * 3)
    searches, rows = searches_for(name[:60] + "x" + name[61:64], [name + "a", name + "b"])
    assert searches < 50 and rows == [1, 2]


def test_the_index_of_a_long_name_that_repeats_itself_is_small():
    index = PrefixIndex()
    index.add(key := fold("㌖" * 256), 1)
    assert index.find(key[6:], with_typos=False) == {1: START}
    assert sum(len(text) for text, _, _ in index._starts) < 3 * len(key)
