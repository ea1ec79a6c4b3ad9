"""The candidates of a catalogue that is too large to score whole."""

import numpy as np
import pytest

from tests.support.builders import MADRID, NOW, TOKYO, north_of, place
from wherenext.domain.events import Event
from wherenext.domain.kinds import CHECK_INS
from wherenext.domain.window import Window, parse_window
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.candidates import POOL_SIZE, RecommendCandidates
from wherenext.ranking.recommend.inputs import build_recommend_context
from wherenext.scoring.list_requests import recommend_input
from wherenext.scoring.window_reader import NO_WINDOWS
from wherenext.v1.recommender_pb2 import RecommendRequest

DOWNTOWN = POOL_SIZE + 500
SUBURB = north_of(MADRID, 20)


@pytest.fixture
def catalogue():
    """A busy downtown, a quiet suburb, and a few places on another continent."""
    made = Catalogue()
    for n in range(DOWNTOWN):
        made.put(place(f"downtown-{n}", north_of(MADRID, n / 1000), private=False), 100)
    for n in range(20):
        made.put(place(f"suburb-{n}", north_of(SUBURB, n / 100), private=False), 0)
        made.put(place(f"tokyo-{n}", TOKYO, category="Onsen", private=False), 100)
    made.put(place("home", SUBURB, private=True), 1)
    return made


def chosen(catalogue, *visited, at=MADRID, candidates=None, **fields):
    """The ids of the allowed candidates."""
    window = Window().merged(Event(NOW + n, place_id) for n, place_id in enumerate(visited))
    request = RecommendRequest(location=at, **fields)
    windows = {**NO_WINDOWS, CHECK_INS: parse_window(window.encode())}
    asked = recommend_input(request, windows, catalogue, NOW)
    context = build_recommend_context([asked], catalogue)
    candidates = candidates or RecommendCandidates(catalogue, score_all_up_to=0)
    rows, allowed = candidates.choose([asked], context.here, context.own_row)
    assert (np.diff(rows) > 0).all()
    return {catalogue.places[row].place_id for row in rows[allowed[:, -rows.shape[1] :]]}


def starting(start, place_ids):
    return {place_id for place_id in place_ids if place_id.startswith(start)}


def test_the_pool_is_the_near_and_the_popular(catalogue):
    catalogue.put(catalogue.places[catalogue.rows["suburb-0"]], 10_000)
    pool = chosen(catalogue)
    assert len(pool) == POOL_SIZE and pool - starting("downtown", pool) == {"suburb-0"}
    assert "downtown-0" in pool and f"downtown-{DOWNTOWN - 1}" not in pool


def test_public_places_around_the_users_own_are_added(catalogue):
    added = chosen(catalogue, "home") - chosen(catalogue)
    assert added == {f"suburb-{n}" for n in range(20)}
    assert not any("home" in chosen(catalogue, visited) for visited in ("home", "suburb-1"))


def test_filters_reach_places_that_the_pool_leaves_out(catalogue):
    assert len(starting("tokyo", chosen(catalogue, categories=["onsen"]))) == 20
    assert chosen(catalogue, categories=["onsen"], radius_meters=50_000) == set()
    assert chosen(catalogue, at=SUBURB, radius_meters=55) == {f"suburb-{n}" for n in range(6)}
    pool = chosen(catalogue)
    assert len(chosen(catalogue, exclude_place_ids=pool) - pool) == DOWNTOWN + 20 - POOL_SIZE


def test_a_user_far_from_most_places_still_gets_a_full_pool(catalogue):
    pool = chosen(catalogue, at=TOKYO)
    assert (len(pool), len(starting("tokyo", pool))) == (POOL_SIZE, 20)


@pytest.mark.parametrize("km", [0.1, 0.8, 1.5, 2.2, 19])
def test_the_pool_is_near_wherever_the_cell_lies(km):
    line = Catalogue()
    for n in range(4000):
        line.put(place(str(n), north_of(MADRID, n / 100 - 10), private=False), 0)
    pool = chosen(line, at=north_of(MADRID, km))
    assert max(abs(int(n) / 100 - 10 - km) for n in pool) < POOL_SIZE / 200 + 2


def test_prominence_brings_a_place_into_the_pool_until_others_have_visits(catalogue):
    for name, prominence in (("famous", 1), ("obscure", 0.2)):
        catalogue.put(place(name, SUBURB, private=False, prominence=prominence), 0)
    assert "famous" not in chosen(catalogue)
    catalogue.count_visitors(*np.zeros((2, 0), int))
    for location in (MADRID, None):
        assert chosen(catalogue, at=location) & {"famous", "obscure"} == {"famous"}


def test_a_model_gets_unvisited_plumbers_only_when_asked_or_short_of_places(catalogue):
    catalogue.put(place("unvisited", SUBURB, private=False, category="Plumber"), 0)
    catalogue.put(place("visited", SUBURB, private=False, category="Plumber"), 1)
    whole, plumbers = RecommendCandidates(catalogue), {"unvisited", "visited"}
    assert chosen(catalogue, candidates=whole) & plumbers == {"visited"}
    assert chosen(catalogue, categories=["plumber"]) == plumbers
    assert chosen(catalogue, at=SUBURB, radius_meters=500) >= plumbers


def test_a_cached_pool_follows_places_that_are_hidden_or_appear(catalogue):
    candidates = RecommendCandidates(catalogue, score_all_up_to=0)
    assert "downtown-0" in chosen(catalogue, candidates=candidates)
    catalogue.put(place("downtown-0", hidden=True), 100)
    catalogue.put(place("new", private=False), 500)
    pool = chosen(catalogue, candidates=candidates)
    assert "new" in pool and "downtown-0" not in pool
