import gc
import random
import tracemalloc

import pytest

from tests.support.builders import MADRID, NOW, TOKYO, place, query
from tests.support.search_box import SearchBox, window_of
from wherenext.domain import query_location
from wherenext.domain.events import Event
from wherenext.domain.kinds import QUERIES
from wherenext.domain.text import fold
from wherenext.domain.unverified import MARK
from wherenext.domain.visibility import MIN_USERS_TO_GO_PUBLIC
from wherenext.domain.window import WINDOW_SIZE, Window, parse_window
from wherenext.ranking.suggest import match_cache, own_phrases
from wherenext.ranking.suggest.prefix_index import PrefixIndex
from wherenext.scoring.window_reader import NO_WINDOWS
from wherenext.v1.recommender_pb2 import SuggestRequest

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


def test_users_in_one_batch_see_only_their_own_private_phrases():
    box, request = SearchBox("Zoo"), SuggestRequest(prefix="z")
    windows = window_of("Zebra", "Zoo"), window_of("Zinc", "zebra!"), STRANGER
    responses = box.answer(*((window, request) for window in windows))
    assert [{entry.text for entry in response.suggestions} for response in responses] == [
        {"Zebra", "Zoo"},
        {"Zinc", "zebra!", "Zoo"},
        {"Zoo"},
    ]


def test_a_private_phrase_that_becomes_public_is_suggested_once():
    box, author = SearchBox(), window_of("taco tuesday")
    assert box.suggest(author) == ["taco tuesday"] and box.suggest(STRANGER) == []
    box.catalogue.put(place("Taco Tuesday", private=False), 0)
    assert box.suggest(author) == box.suggest(STRANGER) == ["Taco Tuesday"]


@pytest.mark.parametrize("filler", ["a", "寿", "㌖", "\ufdfa"])
def test_ever_new_queries_and_prefixes_leave_only_the_bounded_caches(filler, monkeypatch):
    monkeypatch.setattr(own_phrases, "_CACHE_BYTES", 50_000)
    monkeypatch.setattr(match_cache, "_RECENT_BYTES", 20_000)
    box = SearchBox("Zoo")
    box.suggest(window_of("warm"), "warm")
    phrases = box.adapter._phrases
    before = len(phrases), phrases.revision
    tracemalloc.start()
    for call in range(40):
        texts = [f"{call:02} {n} {filler * 250}" for n in range(10)]
        assert texts[0] in box.suggest(window_of(*texts), texts[0][:-1])
        assert texts[0] in box.suggest(window_of(*texts), f"{call:02} 0x{filler}")
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(phrases), phrases.revision) == before
    assert kept < 150_000 and peak < 1_000_000


def test_a_request_folds_only_so_much_of_a_window(monkeypatch):
    folded = []
    monkeypatch.setattr(own_phrases, "fold", lambda text: folded.append(text) or fold(text))
    texts = [f"{n:03}" + "㌖" * 253 for n in range(WINDOW_SIZE - 1)]
    box, window = SearchBox(), window_of(*texts, "plain")
    for _ in ("folded", "cached"):
        assert box.suggest(window) == [*texts[:2], "plain"] == folded


@pytest.mark.parametrize(("letters", "length"), [("abc&", 256), ("абвгд寿司がな각", 40)])
def test_a_full_window_of_long_queries_is_read_whole(letters, length):
    chance = random.Random(0)
    texts = ["".join(chance.choices(letters, k=length)) for _ in range(WINDOW_SIZE)]
    assert SearchBox().suggest(window_of(*texts), limit=WINDOW_SIZE) == texts


def test_queries_that_are_not_read_take_their_locations_with_them():
    made = [
        query("", "\ufdfa" * 256, -1, location=MADRID),
        query("", "here", -2, location=TOKYO),
        query("", "unread é", -3, location=MADRID),
        query("", "nowhere", -4),
    ]
    window = parse_window(Window().merged(Event.of_query(each, NOW) for each in made).encode())
    asked = SearchBox().adapter.input_of(SuggestRequest(), {**NO_WINDOWS, QUERIES: window}, NOW)
    expected = [query_location.pack(made[n]) for n in (0, 1, 3)]
    assert query_location.split(asked.locations)[1:] == expected


def test_the_matches_of_a_common_prefix_follow_the_catalogue():
    box = SearchBox(*(f"Bar {n}" for n in range(70)))
    assert len(box.suggest(STRANGER, "ba", limit=100)) == 70
    box.catalogue.put(place("Wine Bar", private=False), 0)
    box.adapter.set_banned("Bar 7", True)
    found = box.suggest(STRANGER, "ba", limit=100)
    assert len(found) == 70 and found[-1] == "Wine Bar" and "Bar 7" not in found


def test_no_request_scans_the_catalogue_for_a_common_first_letter(monkeypatch):
    box = SearchBox(*(f"Bar {n}" for n in range(70)))
    monkeypatch.delattr(PrefixIndex, "find")
    assert len(box.suggest(STRANGER, "b", limit=100)) == 70
