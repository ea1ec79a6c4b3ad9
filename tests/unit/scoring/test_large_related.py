"""Related and steering where the catalogue is too large to score whole."""

import random

import pytest

from tests.support.builders import MADRID, NOW, TOKYO, ids, north_of, place
from tests.support.search_box import window_of
from wherenext.domain.events import Event
from wherenext.domain.kinds import INTERACTIONS, QUERIES
from wherenext.domain.window import Window, parse_window
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.lists import ListMaker
from wherenext.ranking.spatial_index import SMALL_CATALOGUE
from wherenext.scoring.pipeline import Call
from wherenext.scoring.recommend import RecommendAdapter
from wherenext.scoring.related import RelatedLists
from wherenext.scoring.window_reader import NO_WINDOWS
from wherenext.v1.recommender_pb2 import RecommendRequest, RelatedRequest
from wherenext.v1.resources_pb2 import Viewport

VIEWED = {INTERACTIONS: parse_window(Window().merged([Event(NOW, "view:plumber 0")]).encode())}


class City:
    def __init__(self):
        self.catalogue, chance = Catalogue(), random.Random(0)
        for n in range(SMALL_CATALOGUE):
            self.add(f"bucks {n}" if n % 2 else f"cafe {n}", "cafe", chance.uniform(-3, 3))
        for n in range(12):
            self.add(f"plumber {n}", "plumber", 5 + n)
            self.add(f"garden cafe {n}", "cafe", 20 + n / 10, attributes={"garden": "yes"})
            self.add(f"kissaten {n}", "cafe", n / 10, near=TOKYO)
        self.adapter = RecommendAdapter(self.catalogue)
        self.lists = RelatedLists(self.catalogue, self.adapter)

    def add(self, name, category, km, near=MADRID, **fields):
        fields |= {"brand": "Bucks", "prominence": 1} if "bucks" in name else {}
        spot = place(name, north_of(near, km), category=category, private=False, **fields)
        self.catalogue.put(spot, 0)

    def related(self, place_id, relation="similar", **fields):
        request = RelatedRequest(place_id=place_id, relation=relation, **fields)
        return self.lists.answer([request], [NO_WINDOWS], NOW)[0]

    def recommend(self, windows, ranker=None, **fields):
        request, windows = RecommendRequest(location=MADRID, **fields), {**NO_WINDOWS, **windows}
        call = Call(0, b"", windows, self.adapter.input_of(request, windows, NOW))
        return self.adapter.respond([call], (ranker or self.adapter.fallback).rank([call.input]))[0]


@pytest.fixture(scope="module")
def city():
    return City()


def kinds(response):
    return [each.rpartition(" ")[0] for each in ids(response)]


def test_a_kind_that_no_pool_holds_is_found(city):
    assert ids(city.related("plumber 0")) == [f"plumber {n}" for n in range(1, 11)]
    assert (
        kinds(city.recommend({QUERIES: window_of("plumbers")}, include_closed=True))[0] == "plumber"
    )
    assert kinds(city.recommend(VIEWED, include_closed=True)).count("plumber") >= 2


@pytest.mark.parametrize("relation", ["next", "similar"])
def test_filters_come_before_the_cut(city, relation):
    gardens = city.related("cafe 0", relation, attributes={"garden": "yes"})
    assert kinds(gardens) == ["garden cafe"] * 10
    box = Viewport(low=north_of(TOKYO, -1), high=north_of(TOKYO, 2))
    assert kinds(city.related("cafe 0", relation, viewport=box)) == ["kissaten"] * 10
    assert kinds(city.related("cafe 0", relation, categories=["plumber"])) == ["plumber"] * 10


@pytest.mark.parametrize("relation", ["next", "similar"])
def test_a_chain_leaves_room_and_pages_go_on_beyond_a_pool(city, relation):
    listed, token = [], ""
    for _ in range(4):
        page = city.related("bucks 1", relation, limit=100, page_token=token)
        listed, token = listed + ids(page), page.next_page_token
    assert len(set(listed)) == 400 and sum("bucks" in each for each in listed) == 2


def test_a_search_passes_over_the_area_once_and_not_for_each_request(city, monkeypatch):
    searched = {QUERIES: window_of("garden cafe")}
    assert kinds(city.recommend(searched))[0] == "garden cafe"
    monkeypatch.delattr("wherenext.ranking.suggest.place_search.PlaceSearch._find")
    request = {"exclude_place_ids": ["garden cafe 0"]}
    assert ids(city.recommend(searched, **request))[0] == "garden cafe 1"


def test_a_kind_that_the_ranker_has_learnt_is_not_counted_again(city):
    class Learner:
        learnt_kinds, rank = {"view"}, city.adapter.bare_fallback.rank

    served = city.adapter._served(Learner())
    alone = ListMaker(city.catalogue, Learner())
    assert ids(city.recommend(VIEWED, served)) == ids(city.recommend(VIEWED, alone))
    assert ids(city.recommend(VIEWED, served)) != ids(city.recommend(VIEWED))
