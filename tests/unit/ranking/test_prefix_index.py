from hypothesis import given
from hypothesis import strategies as st

from wherenext.domain.text import NO_MATCH, fold, match, match_each
from wherenext.ranking.suggest.prefix_index import PrefixIndex

WORDS = st.text("abc 寿司", min_size=1, max_size=8).map(fold).filter(bool)


@given(st.lists(WORDS, max_size=25, unique=True), WORDS, st.booleans())
def test_the_index_finds_what_trying_each_would(keys, prefix, with_typos):
    index, with_typos = PrefixIndex(), with_typos and len(prefix) > 1
    for row, key in enumerate(keys, 1):
        index.add(key, row)
    kinds = {row: match(key, prefix, with_typos) for row, key in enumerate(keys, 1)}
    assert match_each(keys, prefix, with_typos) == list(kinds.values())
    assert index.find(prefix, with_typos) == {
        r: kind for r, kind in kinds.items() if kind != NO_MATCH
    }
