"""The defaults and the options of a list, for a released model and for the fallback."""

import pytest

from tests.support.builders import MADRID, TOKYO, ids, north_of
from tests.support.lists import NOON, Lists, monday
from wherenext.common import clock
from wherenext.domain.places import apply_update, parse_place
from wherenext.errors import InvalidInput
from wherenext.ranking.recommend.paging import MOST_LISTED
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.v1.resources_pb2 import Location, Place, Viewport

DINERS = [f"diner-{n}" for n in range(30)]


@pytest.fixture
def town(bundle):
    made = Lists(bundle)
    for n, name in enumerate(DINERS):
        made.add(name, "Diner", km=1 + n / 10)
    return made


def box(south, west, north, east):
    low, high = Location(latitude=south, longitude=west), Location(latitude=north, longitude=east)
    return Viewport(low=low, high=high)


def later(minutes):
    return clock.timestamp(NOON + minutes * clock.MINUTE)


@pytest.mark.parametrize(
    ("minutes_ago", "fields", "is_there"),
    [
        (1, {}, True),
        (170, {}, True),
        (190, {}, False),
        (1, {"visit_time": later(10)}, True),
        (1, {"visit_time": later(60)}, False),
        (1, {"visit_time": later(-60)}, False),
        (1, {"location": north_of(MADRID, 0.2)}, True),
        (1, {"location": north_of(MADRID, 0.5)}, False),
        (300, {"location": north_of(MADRID, 0.2)}, False),
        (3000, {"location": north_of(MADRID, 0.03)}, True),
        (3000, {"location": MADRID, "visit_time": later(60)}, False),
        (1, {"include_current_place": True}, False),
    ],
)
def test_the_place_where_the_user_is_is_left_out(town, minutes_ago, fields, is_there):
    town.add("here", "Diner", km=0)
    town.add("next door", "Diner", km=0)
    town.visit("here", time=NOON - minutes_ago * clock.MINUTE)
    listed = ids(town.ask(limit=100, **fields))
    assert set(listed) == {*DINERS, "next door"} | (set() if is_there else {"here"})


def test_a_view_moves_neither_the_user_nor_their_visits(town):
    town.visit("diner-0")
    town.interact("view", "diner-29", time=NOON - clock.MINUTE)
    meters = {p.place_id: p.distance_meters for p in town.ask(limit=100).places}
    assert (meters["diner-0"], meters["diner-29"]) == (0, 2900)
    assert "diner-29" in ids(town.ask(limit=100, exclude_visited=True))
    assert ids(town.ask(only_visited=True)) == ["diner-0"]


def test_someone_who_has_only_looked_gets_the_fallback_near_what_they_looked_at():
    town = Lists()
    for n in range(12):
        town.add(f"madrid-{n}", km=n / 10, visitors=500)
        town.add(f"tokyo-{n}", km=n / 10, near=TOKYO)
    town.interact("view", "tokyo-3")
    places = town.ask().places
    assert all(p.place_id.startswith("tokyo") for p in places) and len(places) == 10
    assert not any(p.HasField("distance_meters") for p in places)


def test_closed_places_are_left_out_even_the_users_own(town):
    hours = {"shut": "Tu-Su 08:00-20:00", "holiday": "24/7; Jun 16 off", "open": "24/7; PH off"}
    for name, text in hours.items():
        town.add(name, km=0, opening_hours=text)
    town.visit("shut", "holiday")

    def listed(**fields):
        return set(ids(town.ask(limit=100, **fields)))

    assert listed() == {*DINERS, "open"}
    assert listed(include_closed=True) == listed(visit_time=later(24 * 60)) == {*DINERS, *hours}
    assert listed(only_open=True) == {"open"}


def test_no_one_gets_a_mall_at_night_unless_they_or_others_go_then(town):
    for name in ("mall", "by day", "by night", "one stray", "all-night"):
        town.add(name, "Mall", km=0.9, visitors=200)
    town.add("open mall", "Mall", km=0.9, visitors=200, opening_hours="24/7")
    town.add("lunch only", "Diner", km=0.9, visitors=200)
    town.crowd("one stray", [monday(3, 1), *(monday(15, n) for n in range(1, 6))])
    town.crowd("all-night", [monday(n % 24, 1 + n % 5) for n in range(120)])
    town.crowd("lunch only", [monday(13, 1 + n % 5) for n in range(120)])
    town.visit("by night", time=monday(2, 3))
    town.visit("by day", time=monday(15, 2))
    unlikely = {"mall", "by day", "one stray", "lunch only"}
    listed = ids(town.ask(now=monday(3), limit=100))
    assert set(listed[-4:]) == unlikely and len(listed) == len(DINERS) + 7
    assert listed.index("all-night") < 10
    assert "by day" in ids(town.ask(now=monday(3), include_closed=True))
    assert "by day" in ids(town.ask(now=monday(3), visit_time=clock.timestamp(monday(15))))


def test_an_event_that_is_long_over_is_put_back(bundle):
    town = Lists(bundle)
    for n in range(10):
        town.add(f"diner-{n}", "Diner", visitors=30)
        town.crowd(f"diner-{n}", [monday(12, days) for days in range(1, 60, 2)])
    town.add("festival", "Diner", visitors=200)
    town.crowd("festival", [monday(12, 1), *(monday(12, 40) + n for n in range(200))])
    assert ids(town.ask(location=MADRID, limit=11))[-1] == "festival"
    for fields in ({"now": monday(12, 39)}, {"include_closed": True}):
        assert ids(town.ask(location=MADRID, **fields))[0] == "festival"


def test_two_of_one_brand_or_name_at_most_besides_the_users_own(town):
    for n in range(80):
        town.add(f"bucks-{n}", "Diner", km=n / 1000, visitors=300, name=f"No. {n}", brand="Bucks")
        town.add(f"joe-{n}", "Diner", km=n / 1000, visitors=300, name=f"Joe's - Branch {n}")
    for n in range(4):
        town.add(f"nameless-{n}", "Diner", name="")
    own = {"bucks-70", "bucks-71", "bucks-72"}
    town.visit(*own)

    def count(start, listed):
        return sum(each.startswith(start) for each in set(listed) - own)

    whole = ids(town.ask(limit=100))
    assert [count(start, whole) for start in ("bucks", "joe", "nameless")] == [2, 2, 4]
    assert own < set(whole) and ids(town.ask()) == whole[:10]
    assert count("joe", ids(town.ask(limit=100, max_per_brand=1))) == 1
    assert count("joe", ids(town.ask(limit=100, max_per_brand=0))) > 10
    assert [each for page in town.pages(limit=3) for each in ids(page)] == whole


def test_visited_means_any_of_the_last_two_thousand_places(town):
    visited = [f"seen-{n}" for n in range(2000)]
    for name in visited:
        town.add(name, "Diner", km=0.5, visitors=100)
    town.visit(*visited)
    assert set(ids(town.ask(limit=100, exclude_visited=True))) == set(DINERS)
    oldest = visited[-3:]
    assert set(ids(town.ask(only_visited=True, place_ids=[*oldest, *DINERS]))) == set(oldest)
    before = clock.timestamp(NOON - clock.DAY - 1998)  # only the first two visits had happened
    listed = town.ask(only_visited=True, request_time=before)
    assert set(ids(listed)) == set(visited[-2:])


def test_a_dismissed_place_stays_out_of_every_list(town):
    town.visit("diner-0", "diner-1")
    town.interact("dismiss", "diner-0", "diner-2", time=NOON - 300 * clock.DAY)
    town.interact("view", *["diner-2", "diner-3"] * 100)
    for fields in (
        {},
        {"only_visited": True},
        {"place_ids": DINERS},
        {"boosts": {"diner-0": 1000, "diner-2": 1000}},
    ):
        listed = ids(town.ask(limit=100, **fields))
        assert "diner-1" in listed and {"diner-0", "diner-2"}.isdisjoint(listed)


def test_categories_and_attributes_match_in_any_letter_case(town):
    town.add("both", attributes={"wheelchair": "yes", "Terrace": "YES"}, categories=["Bar"])
    town.add("one", attributes={"wheelchair": "yes", "terrace": "no"})
    assert set(ids(town.ask(attributes={"Wheelchair": "Yes"}))) == {"both", "one"}
    assert ids(town.ask(attributes={"wheelchair": "yes", "terrace": "yes"})) == ["both"]
    assert ids(town.ask(exclude_categories=["diner", "BAR", "Volcano"])) == ["one"]
    assert ids(town.ask(attributes={"wheelchair": "limited"})) == []
    town.add("one", attributes={"wheelchair": "limited"})
    assert ids(town.ask(attributes={"wheelchair": "limited"})) == ["one"]
    assert ids(town.ask(attributes={"wheelchair": "yes"})) == ["both"]


def test_a_viewport_may_cross_the_180th_meridian_far_from_the_user(town):
    for longitude in (178, 179.5, 180, -180, -179.5, -178):
        town.add(str(longitude), near=Location(latitude=-17, longitude=longitude), km=0)
    town.visit("diner-0")
    across = town.ask(viewport=box(-17, 179.5, -16, -179.5)).places
    assert {p.place_id for p in across} == {"179.5", "180", "-180", "-179.5"}
    assert min(p.distance_meters for p in across) > 17e6
    assert set(ids(town.ask(viewport=box(-18, -180, -16, -179)))) == {"180", "-180", "-179.5"}
    assert set(ids(town.ask(viewport=box(-18, -179, -16, 179)))) == {"178", "-178"}


def test_a_map_of_the_next_town_is_ranked_from_its_middle(town):
    town.add("edge", km=60)
    town.add("middle", km=80)
    low, high = north_of(MADRID, 59).latitude, north_of(MADRID, 101).latitude
    assert ids(town.ask(location=MADRID, viewport=box(low, -4, high, -3))) == ["middle", "edge"]


def test_place_ids_come_back_whole_but_for_what_the_user_may_not_see(town):
    branches = [f"bucks-{n}" for n in range(900)]
    for name in branches:
        town.add(name, "Diner", km=2, brand="Bucks")
    town.add("plumber", "Plumber", visitors=0)
    town.add("shut", km=0, opening_hours="Su 10:00-11:00")
    town.add("hidden", hidden=True)
    for name in ("my home", "their home"):
        town.add(name, private=True)
    town.visit("diner-0", "diner-5", "my home", "hidden", time=NOON - clock.MINUTE)
    shown = [*branches, "plumber", "shut", "my home", "diner-0", "diner-5"]
    asked = [*shown, "hidden", "their home", "unheard-of", "diner-5"]
    answer = town.ask(place_ids=asked)
    assert sorted(listed := ids(answer)) == sorted(shown) and not answer.next_page_token
    assert listed.index("diner-5") < 3 and set(listed[-2:]) == {"diner-0", "shut"}
    assert ids(town.ask(place_ids=asked, limit=200)) == listed[:200]
    assert len(ids(town.ask(place_ids=asked, max_per_brand=1))) == 6
    assert ids(town.ask(place_ids=["unheard-of"])) == []


def test_a_boost_multiplies_a_score_before_the_cut(town):
    town.add("private", private=True)
    town.visit("diner-0")
    before = {p.place_id: p.score for p in town.ask(limit=100).places}
    first, second, *_, last = before
    boosts = {last: 1e6, first: 1e-6, "private": 1e9, "unheard-of": 2}
    after = {p.place_id: p.score for p in town.ask(boosts=boosts, limit=3).places}
    assert list(after)[:2] == [last, second] and first not in after and sum(after.values()) <= 1
    assert after[last] / after[second] == pytest.approx(1e6 * before[last] / before[second], 1e-3)


def test_a_boost_or_a_further_page_reaches_a_place_that_no_one_visits(town):
    for n in range(150):
        town.add(f"cafe-{n}", "Cafe")
    town.add("plumber", "Plumber", visitors=0)
    assert ids(town.ask(location=MADRID, boosts={"plumber": 1e9}))[0] == "plumber"
    assert "plumber" in {each for page in town.pages(location=MADRID) for each in ids(page)}


def test_a_duplicates_id_stands_for_its_survivor(town):
    stored = {name: parse_place(None) for name in ("old", "new")}
    for update in (
        Place(place_id="new", location=north_of(MADRID, 9), private=False),
        Place(place_id="old", location=MADRID, merged_into="new"),
    ):
        apply_update(stored[update.place_id], update, received=NOON)
    town.catalogue.put_stored(stored)
    assert ids(town.ask(place_ids=["old", "new"])) == ["new"]
    assert ids(town.ask(location=MADRID, boosts={"old": 1e9}))[0] == "new"
    town.interact("dismiss", "old")
    assert "new" not in ids(town.ask(limit=100))


def test_pages_neither_repeat_nor_skip_whatever_changes_between_them(town, released_bundle):
    replica = Lists(None if town.ranker is not town.adapter.fallback else released_bundle)
    for name in reversed(DINERS):  # so its rows differ
        replica.add(name, "Diner", km=len(name))
    pages, token = [], ""
    for turn, limit in enumerate((7, 1, 10, 12)):
        server = (town, replica)[turn % 2]
        server.visit(DINERS[-1 - turn], time=NOON - clock.DAY + turn)
        now = NOON + turn * clock.HOUR
        pages.append(server.ask(now=now, limit=limit, page_token=token, surface="all"))
        token = pages[-1].next_page_token
    assert sorted(each for page in pages for each in ids(page)) == sorted(DINERS) and not token
    assert len({page.list_id for page in pages} | {town.ask().list_id}) == 2


def test_pages_end_at_a_thousand_places(town):
    for n in range(MOST_LISTED):
        town.add(f"more-{n}", "Diner", km=n / 100)
    listed = [each for page in town.pages(limit=90, location=MADRID) for each in ids(page)]
    assert len(set(listed)) == len(listed) == MOST_LISTED


def test_a_token_is_refused_with_any_other_request(town):
    asked = {"categories": ["Diner"], "boosts": dict.fromkeys(DINERS, 2)}
    token = town.ask(**asked).next_page_token
    assert town.ask(page_token=token, **asked | {"boosts": dict.fromkeys(DINERS[::-1], 2)}).places
    for changes in (
        {"user_id": "bob"},
        {"categories": ["Bar"]},
        {"location": MADRID},
        {"page_token": token[:-4]},
        {"page_token": token[:40] + token[40:].swapcase()},
        {"page_token": "é"},
    ):
        with pytest.raises(InvalidInput, match="page_token is not from this request"):
            town.ask(**{"page_token": token} | asked | changes)


def test_each_request_of_a_batch_gets_what_it_would_alone(town):
    town.add("shut", opening_hours="Su 10:00-11:00")
    town.visit("diner-3", "diner-9", time=NOON - clock.MINUTE)
    questions = (
        {},
        {"limit": 3, "include_current_place": True},
        {"place_ids": ["shut", "diner-3", "diner-4"]},
        {"boosts": {"diner-20": 1e5}, "limit": 40},
        {"page_token": town.ask().next_page_token},
        {"categories": ["Volcano"]},
        {"now": monday(4), "only_visited": True},
    )
    together = town.answer(*(town.input_of(**fields) for fields in questions))
    assert list(map(ids, together)) == [ids(town.ask(**fields)) for fields in questions]


def test_a_bare_request_has_no_rules(town):
    for n in range(5):
        town.add(f"mall-{n}", "Mall", km=1, visitors=900, brand="Mall", opening_hours="Su off")
    town.visit("diner-0", time=monday(3) - clock.MINUTE)
    bare = RecommendInput(0, town.input_of().history, monday(3), limit=35)
    served, ranked = town.ranker.rank([bare]), town.ranker.ranker.rank([bare])
    assert sorted(served.rows[0]) == sorted(ranked.rows[0]) == list(range(1, 36))
    assert served.log_scores[0] == pytest.approx(ranked.log_scores[0], abs=1e-4)
