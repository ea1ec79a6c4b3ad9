"""Both calls without a model: with no events, and with a few."""

import random

import pytest

from tests.support.builders import MADRID, NOW, TOKYO, at, ids, north_of, place
from tests.support.search_box import SearchBox, window_of
from wherenext.common import clock
from wherenext.domain.events import Event
from wherenext.domain.window import Window, parse_window
from wherenext.ranking.spatial_index import SMALL_CATALOGUE
from wherenext.scoring.pipeline import Call
from wherenext.scoring.recommend import RecommendAdapter
from wherenext.scoring.window_reader import NO_WINDOWS
from wherenext.v1.recommender_pb2 import RecommendRequest, SuggestRequest
from wherenext.v1.resources_pb2 import Location

NOBODY = parse_window(None)


def monday(hour):
    """In Madrid."""
    return at((hour + 7) * 60 - 6)


class Town(SearchBox):
    def __init__(self):
        super().__init__()
        self.recommender = RecommendAdapter(self.catalogue)

    def add(self, name, category="", km=0.1, visitors=0, near=MADRID, **fields):
        fields = {"private": False, "category": category} | fields
        self.catalogue.put(place(name, north_of(near, km), **fields), visitors)

    def recommend(self, *visited, hour=13, location=MADRID, **fields):
        visits = (Event(NOW - n * clock.DAY, place_id) for n, place_id in enumerate(visited))
        window, adapter = parse_window(Window().merged(visits).encode()), self.recommender
        request = RecommendRequest(location=location, request_time=monday(hour), **fields)
        windows = {**NO_WINDOWS, adapter.kind: window}
        call = Call(0, b"", windows, adapter.input_of(request, windows, NOW))
        return adapter.respond([call], adapter.fallback.rank([call.input]))[0]

    def search(self, prefix="", *searched, hour=13, location=MADRID, **fields):
        fields |= {"location": location, "request_time": monday(hour)}
        return self.suggest(window_of(*searched), prefix, **fields)

    def both(self, **fields):
        """The places that each call lists, where they agree."""
        listed = ids(self.recommend(**fields))
        assert [text for text in self.search(**fields) if text in self.catalogue.rows] == listed
        return listed


@pytest.fixture
def town():
    return Town()


@pytest.mark.parametrize(("hour", "first"), [(8, "Bean"), (13, "Prado"), (20, "Casa"), (1, "Tap")])
def test_what_is_usual_at_that_hour_leads_and_a_plumber_never_does(town, hour, first):
    town.add("Pipes", "plumber", km=0, prominence=0.9)
    for name, category in (("Bean", "Café"), ("Prado", "museum"), ("Casa", "Restaurant")):
        town.add(name, category, km=0.1 if name != "Casa" else 0.11)
    town.add("Tap", "pub", km=0.12)
    listed = town.both(hour=hour)
    assert listed[0] == first and "Pipes" not in listed[:2] and len(listed) == 5


def test_known_hours_come_before_usual_ones(town):
    town.add("shut", "cafe", km=0, opening_hours="Tu-Su 08:00-20:00")
    town.add("unsure", "cafe", km=0.1, opening_hours="ask the owner")
    town.add("open", "cafe", km=0.12, opening_hours="24/7")
    for hour in (3, 9):
        assert [t for t in town.search(hour=hour) if t != "cafe"] == ["open", "unsure", "shut"]
        assert ids(town.recommend(hour=hour)) == ["open", "unsure"]
    entries = town.recommend(hour=9, include_closed=True).places
    assert [e.is_open if e.HasField("is_open") else None for e in entries] == [True, None, False]
    assert ids(town.recommend("shut", hour=9))[0] == "open"
    tuesday = town.recommend(hour=9, visit_time=monday(24 + 9)).places[0]
    assert (tuesday.place_id, tuesday.is_open) == ("shut", True)


def test_a_holiday_leaves_a_place_out(town):
    town.add("shut", "cafe", km=0, opening_hours="24/7; PH off")
    town.add("other", "cafe", km=1)
    assert ids(town.recommend()) == ["shut", "other"]
    assert ids(town.recommend(hour=192 * 24 + 13)) == ["other"]  # Christmas Day


def test_a_chain_does_not_fill_the_list(town):
    for n in range(8):
        town.add(f"Bucks {n}", "cafe", km=n / 100, brand="Bucks")
        town.add(f"Joe's - No. {n}", "cafe", km=n / 100)
        town.add(f"Own {n}", "cafe", km=0.3)
    for listed in (ids(town.recommend()), town.search()):
        assert sum(name.startswith("Bucks") for name in listed) in (1, 2)
        assert sum(name.startswith("Joe") for name in listed) in (1, 2)


@pytest.mark.parametrize("location", [MADRID, None])
def test_prominence_stands_in_until_there_are_visits(town, location):
    for name, prominence in (("obscure", 0.1), ("average", None), ("famous", 0.9)):
        town.add(name, prominence=prominence)
    assert town.both(location=location) == ["famous", "average", "obscure"]
    town.add("obscure", prominence=0.1, visitors=10)
    assert town.both(location=location) == ["obscure", "famous", "average"]


def test_from_nowhere_a_name_leads_to_its_most_prominent_branch(town):
    for n, prominence in enumerate((0.2, 0.9, 0.4)):
        town.catalogue.put(place(str(n), name="Chain", private=False, prominence=prominence), 0)
    [response] = town.answer((NOBODY, SuggestRequest()))
    assert response.suggestions[0].place_id == "1"


def test_reasons_say_what_is_known(town):
    town.add("famous", prominence=0.9)
    town.add("open", opening_hours="24/7")
    town.add("near")
    town.add("far", km=12)
    assert {entry.place_id: entry.reason for entry in town.recommend().places} == {
        "famous": "Nearby, and well known",
        "open": "Nearby, and open",
        "near": "Nearby",
        "far": "About 12 km away",
    }
    anywhere = {entry.reason for entry in town.recommend(location=None).places}
    assert anywhere == {"Well known", "Open", "Somewhere to try"}


def test_further_categories_pass_the_filter_until_they_are_taken_away(town):
    town.add("noodles", "restaurant", categories=["Ramen", "bar"])
    town.add("pub", "Bar")
    town.add("bare")
    assert set(ids(town.recommend(categories=["BAR"]))) == {"noodles", "pub"}
    assert ids(town.recommend(categories=["ramen", "volcano", ""])) == ["noodles"]
    town.add("noodles", "restaurant")
    assert ids(town.recommend(categories=["ramen"])) == []


def test_categories_and_brands_are_suggested_while_a_public_place_has_them(town):
    details = {"categories": ["ramen_bar"], "brand": "RAKU"}
    town.add("Noodles", "restaurant", **details)
    town.add("Secret", "rare", categories=["radio"], brand="Rascal", private=True)
    assert set(town.search("ra")) == {"ramen bar", "RAKU"}
    town.adapter.set_banned("raku", True)
    assert town.search("ra") == ["ramen bar"]
    town.add("Noodles", "restaurant", hidden=True, **details)
    assert town.search("ra") == []


def test_a_places_sideline_does_not_lead_the_search_box(town):
    town.add("Rio", "Restaurant", categories=["Caterer"])
    town.add("Far Diner", "Diner", km=2)
    assert town.search()[-1] == "Caterer" and town.search("cat") == ["Caterer"]


def test_loading_the_same_places_again_changes_nothing(town):
    town.add("Bean", "cafe", visitors=3, opening_hours="24/7", attributes={"a": "1", "b": "2"})
    before = town.catalogue.revision
    town.add("Bean", "cafe", visitors=3, opening_hours="24/7", attributes={"b": "2", "a": "1"})
    assert town.catalogue.revision == before


@pytest.fixture(scope="module")
def metropolis():
    """Too large to score whole, and as dense as a city's centre."""
    town, chance = Town(), random.Random(0)
    for n in range(SMALL_CATALOGUE + 1000):
        east = Location(latitude=MADRID.latitude, longitude=-3.7038 + chance.uniform(-0.02, 0.02))
        cuisine = "ramen" if n % 300 == 0 else f"cuisine {n % 40}"
        town.add(f"p{n}", "restaurant", chance.uniform(-2, 2), near=east, categories=[cuisine])
    for n in range(2000):
        town.add(f"chain {n}", "restaurant", n / 10, near=TOKYO, brand="Chain", prominence=0.9)
    for n in range(400):
        town.add(f"Pho {n}" if n % 2 else f"d{n}", "restaurant" if n % 2 else "Pharmacy", km=3)
    town.add("landmark", "restaurant", km=0.8, prominence=1)
    return town


@pytest.mark.parametrize("km", [-1.5, -0.9, 0, 0.7, 1.3])
def test_a_large_catalogue_gives_what_is_near_wherever_the_user_stands(metropolis, km):
    here = north_of(MADRID, km)
    entries = metropolis.recommend(location=here, exclude_place_ids=["landmark"]).places
    assert len(entries) == 10 and max(entry.distance_meters for entry in entries) < 200
    nearest = ids(metropolis.recommend(location=here, radius_meters=250, limit=100))
    assert set(metropolis.search("p", location=here)) <= {*nearest, "Pharmacy"}


def test_a_large_catalogue_gives_the_prominent_and_full_lists_anywhere(metropolis):
    assert ids(metropolis.recommend(location=north_of(MADRID, 1)))[0] == "landmark"
    from_nowhere = ids(metropolis.recommend(location=None, hour=12))
    assert from_nowhere[0] == "landmark" and sum("chain" in name for name in from_nowhere) <= 2
    assert "landmark" in metropolis.search(location=None)
    at_sea = Location(latitude=-40, longitude=-20)
    assert len(metropolis.recommend(location=at_sea, limit=100, max_per_brand=0).places) == 100
    assert len(metropolis.search(location=at_sea, limit=100)) == 100


def test_a_typed_category_leads_though_its_places_do_not(metropolis):
    assert metropolis.search("ph")[0] == "Pharmacy" and "Pharmacy" not in metropolis.search()


def test_three_ramen_shops_bring_the_users_own_and_then_more_ramen(metropolis):
    own, ramen = ["p0", "p300", "p600"], {f"p{n}" for n in range(0, 9000, 300)}
    listed = ids(metropolis.recommend(*own))
    assert set(listed[:3]) == set(own) and len(ramen.intersection(listed[3:])) >= 2
    assert len(ramen.intersection(ids(metropolis.recommend()))) <= 1
    suggested = metropolis.search("", *own)
    assert set(suggested[:3]) == set(own) and "ramen" in suggested
    assert ramen.intersection(suggested[3:]) and "ramen" not in metropolis.search()
