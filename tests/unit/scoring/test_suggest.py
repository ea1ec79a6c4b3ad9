import pytest

from tests.support.builders import place
from tests.support.search_box import SearchBox, window_of
from wherenext.domain.unverified import MARK
from wherenext.domain.visibility import MIN_USERS_TO_GO_PUBLIC

STRANGER = window_of()


@pytest.mark.parametrize("is_banned_first", [True, False])
@pytest.mark.parametrize("text", ["Bad Name", "Bad Kind", "bad query", "Bad Secret"])
def test_a_banned_phrase_is_suggested_to_no_one_until_the_ban_is_lifted(text, is_banned_first):
    box, author = SearchBox(), window_of("Bad Name", "Bad Kind", "bad query", "Bad Secret")
    public = {"Bad Name", "Bad Kind", "bad query"}
    box.adapter.set_banned(text.upper() + "!", is_banned_first)
    box.catalogue.put(place("Bad Name", category="Bad Kind", private=False), 0)
    box.adapter.set_searcher_count("bad query", MIN_USERS_TO_GO_PUBLIC)
    box.suggest(author, "bad")
    for is_banned in (True, False):
        box.adapter.set_banned(text.upper() + "!", is_banned)
        gone = {text} if is_banned else set()
        for prefix in ("", "bad", "baad "):
            assert set(box.suggest(STRANGER, prefix)) == public - gone
            assert set(box.suggest(author, prefix)) == {*public, "Bad Secret"} - gone


def test_to_its_author_an_unverified_query_is_like_any_other():
    box, texts = SearchBox("Zoo"), ["My Dentist", "?!", "zoo", "?!", "my dentist"]
    marked = window_of(*(MARK + text for text in texts[:3]), *texts[3:])
    assert sorted(box.suggest(marked)) == ["?!", "My Dentist", "Zoo"]
    for prefix in ("", "?", "my"):
        assert box.suggest(marked, prefix) == box.suggest(window_of(*texts), prefix)
