import pytest

from tests.support.builders import MADRID, NOW, north_of, place
from tests.support.search_box import SearchBox, window_of
from wherenext.domain.events import Event
from wherenext.domain.kinds import INTERACTIONS, QUERIES
from wherenext.domain.window import Window, parse_window
from wherenext.scoring.pipeline import Call
from wherenext.v1.recommender_pb2 import SuggestRequest


def suggested(box, dismissed, prefix="", searched=(), location=MADRID):
    """Each text's place."""
    events = (Event(NOW, f"dismiss:{place_id}") for place_id in dismissed)
    interactions = parse_window(Window().merged(events).encode())
    windows = {QUERIES: window_of(*searched), INTERACTIONS: interactions}
    box.adapter.refresh()
    asked = box.adapter.input_of(SuggestRequest(prefix=prefix, location=location), windows, NOW)
    [response] = box.adapter.respond([Call(0, b"", windows, asked)], box.ranker.rank([asked]))
    return {each.text: each.place_id for each in response.suggestions}


@pytest.mark.parametrize("location", [MADRID, None])
@pytest.mark.parametrize("searched", [(), ["bean"]])
@pytest.mark.parametrize("prefix", ["", "be", "baen"])
def test_a_chain_falls_to_its_next_branch_and_then_goes(prefix, searched, location):
    box = SearchBox()
    for km, branch in enumerate("abc"):
        box.catalogue.put(place(branch, north_of(MADRID, km), name="Bean", private=False), 9 - km)
    for dismissed, left in (("", "a"), ("b", "a"), ("a", "b"), ("ab", "c"), ("abc", None)):
        found = suggested(box, dismissed, prefix, searched, location)
        assert found == ({"Bean": left} if left else {})


def test_a_brand_goes_with_its_last_place_and_a_category_stays():
    box = SearchBox()
    for name in ("Soho", "Noho"):
        box.catalogue.put(place(name, brand="Raku", category="Ramen", private=False), 0)
    assert set(suggested(box, ["Soho"])) == {"Noho", "Raku", "Ramen"}
    assert set(suggested(box, ["Soho", "Noho"])) == {"Ramen"}


def test_dismissing_a_guessed_id_does_not_give_away_a_private_name():
    box = SearchBox()
    box.catalogue.put(place("secret", name="Ana's flat", private=True), 1)
    assert suggested(box, ["secret", "unknown"], searched=["Ana's flat"]) == {"Ana's flat": ""}
