import asyncio
import math
import random

import pytest

from tests.support.api import eventually, running_embedded
from tests.support.builders import (
    ENOUGH,
    MADRID,
    TOKYO,
    at,
    check_in,
    crowd_at,
    ids,
    north_of,
    place,
)
from wherenext.common import clock
from wherenext.errors import InvalidInput
from wherenext.ranking.spatial_index import SMALL_CATALOGUE
from wherenext.registry.model_store import ModelStore
from wherenext.v1.recommender_pb2 import (
    SOURCE_FALLBACK,
    SOURCE_MODEL,
    RecommendRequest,
)
from wherenext.v1.resources_pb2 import Location, Place, WeatherObservation

USERS = [f"user-{number}" for number in range(1, 41)]
MONDAY = 9 * 60 - 6 - 2 * 60  # minutes from NOW to midnight in Madrid


@pytest.fixture(params=["grpc", "http"])
def api(served, request):
    served.over_http = request.param == "http"
    return served


async def share_of(api, categories, **fields):
    total = 0
    for user in USERS:
        response = await api.recommend(user, limit=100, **fields)
        total += sum(entry.score for entry in response.places if entry.category in categories)
    return total / len(USERS)


async def test_a_check_in_changes_the_next_answer(api):
    before = await api.recommend("user-1")
    assert (before.source, len(before.places)) == (SOURCE_MODEL, 10)
    assert before.model_version == ModelStore(api.settings.models).deployment("recommend").live
    scores = [entry.score for entry in before.places]
    assert scores == sorted(scores, reverse=True) and 0 < sum(scores) <= 1
    assert all(
        entry.name and entry.category and entry.HasField("location") for entry in before.places
    )

    await api.publish(check_ins=[check_in("user-1", before.places[-1].place_id)])
    assert ids(await api.recommend("user-1")) != ids(before)


async def test_filters_apply_before_the_list_is_cut(api, city):
    near = {
        p.place_id
        for p in city.places
        if p.category in ("Museum", "Bar")
        and math.hypot(
            (p.location.latitude - MADRID.latitude) * 111.195,
            (p.location.longitude - MADRID.longitude) * 84.66,
        )
        < 3
    }
    visited = {event.subject for event in city.check_ins["user-2"]}
    excluded = sorted(near - visited)[:2]
    for user, unwanted in (("user-2", visited), ("stranger", set())):
        asked = {
            "location": MADRID,
            "radius_meters": 3000,
            "categories": ["museum", "BAR", "Volcano"],
            "exclude_place_ids": [*excluded, "unheard-of"],
            "exclude_visited": True,
            "include_closed": True,
            "max_per_brand": 0,
        }
        everything = await api.recommend(user, limit=100, **asked)
        assert set(ids(everything)) == near - unwanted - set(excluded)
        assert all(entry.distance_meters <= 3000 for entry in everything.places)
        assert ids(await api.recommend(user, limit=7, **asked)) == ids(everything)[:7]
    assert ids(await api.recommend("user-2", categories=["Volcano"])) == []


async def test_the_time_asked_about_moves_the_list(api):
    morning = await share_of(api, {"Bar"}, visit_time=at(MONDAY + 8.5 * 60))
    night = await share_of(api, {"Bar"}, visit_time=at(MONDAY + 22.5 * 60))
    assert night > 3 * morning


async def test_rain_moves_the_list_indoors_whether_given_or_observed(served):
    outdoors, afternoon = {"Park", "Viewpoint"}, at(MONDAY + 17.5 * 60)
    dry = await share_of(served, outdoors, visit_time=afternoon, weather="clear")
    wet = await share_of(served, outdoors, visit_time=afternoon, weather="Rain")
    assert wet < 0.9 * dry
    rain = WeatherObservation(event_time=afternoon, location=MADRID, condition="Rain")
    await served.publish(weather=[rain])
    assert await share_of(served, outdoors, visit_time=afternoon) == pytest.approx(wet)


async def test_request_time_ignores_later_check_ins(api):
    before = await api.recommend("user-3", request_time=at(0))
    went = before.places[5].place_id
    await api.publish(check_ins=[check_in("user-3", went, minutes) for minutes in (1, 2)])
    # They still add to the crowd, which is always the present one, so the scores may move.
    again = await api.recommend("user-3", request_time=at(0), limit=30)
    distances = {each.place_id: each.distance_meters for each in again.places}
    assert [distances[each.place_id] for each in before.places] == [
        each.distance_meters for each in before.places
    ]
    assert went not in ids(await api.recommend("user-3", request_time=at(1)))  # they are there


async def test_a_window_years_old_still_gets_the_users_own_places(served, city):
    for user in USERS[:10]:
        response = await served.recommend(user, request_time=at(15 * 365 * 24 * 60), limit=3)
        assert set(ids(response)) & {event.subject for event in city.check_ins[user]}


async def test_a_hidden_place_goes_from_every_answer_without_a_restart(served):
    own, popular = (
        ids(await served.recommend("user-4"))[0],
        ids(await served.recommend("stranger"))[0],
    )
    await served.call("Publish", places=[Place(place_id=p, hidden=True) for p in (own, popular)])

    async def gone():
        answers = [await served.recommend(user, limit=100) for user in ("user-4", "stranger")]
        return all({own, popular}.isdisjoint(ids(answer)) for answer in answers)

    assert await eventually(gone)


async def test_someone_new_is_personalised_from_their_first_check_in(api, city):
    assert (await api.recommend("newcomer")).source == SOURCE_FALLBACK
    gyms = sorted(
        (p for p in city.places if p.category == "Gym"), key=lambda p: p.location.latitude
    )
    await api.publish(
        check_ins=[check_in("newcomer", gyms[0].place_id), check_in("other", gyms[-1].place_id)]
    )
    # At a fixed time: what someone does next depends on the hour.
    asked = {"visit_time": at(24 * 60), "categories": ["Gym"], "limit": 2}
    south, north = await api.recommend("newcomer", **asked), await api.recommend("other", **asked)
    assert south.source == SOURCE_MODEL
    assert gyms[0].place_id in ids(south) and gyms[0].place_id not in ids(north)


async def test_a_new_place_is_ranked_by_its_category_and_position(api):
    spot = (await api.recommend("user-5")).places[0].location
    await api.publish(
        places=[
            place("near-bar", spot, category="Bar", private=False),
            place("far-bar", north_of(spot, 15), category="Bar", private=False),
            place("near-office", spot, category="Office", private=False),
        ]
    )
    asked = {"location": spot, "visit_time": at(MONDAY + 21.5 * 60), "limit": 100}
    response = await api.recommend("user-5", categories=["Bar", "Office"], **asked)
    ranked = [place_id for place_id in ids(response) if place_id.startswith(("near-", "far-"))]
    assert len(ranked) == 3 and ranked[0] == "near-bar"


async def test_a_traveller_is_offered_places_where_they_are(api):
    abroad = [place(f"tokyo-{n}", north_of(TOKYO, n), private=False) for n in range(12)]
    await api.publish(places=abroad)
    assert all(p.startswith("tokyo") for p in ids(await api.recommend("user-6", location=TOKYO)))
    assert not any(p.startswith("tokyo") for p in ids(await api.recommend("user-6")))
    await api.publish(check_ins=[check_in("user-6", "tokyo-3")])
    assert all(p.startswith("tokyo") for p in ids(await api.recommend("user-6")))


async def test_an_unknown_user_gets_popular_places_nearby(empty):
    spots = {"busy": MADRID, "quiet": MADRID, "far": north_of(MADRID, 30), "abroad": TOKYO}
    people = {"busy": 9, "quiet": 2, "far": 20, "abroad": 40}
    await empty.publish(
        places=[place(name, spot, private=False) for name, spot in spots.items()],
        check_ins=[visit for name in spots for visit in crowd_at(name, people[name])]
        + [check_in("regular", "quiet", minutes) for minutes in range(50)],
    )
    near = await empty.recommend("stranger", location=MADRID)
    assert (ids(near), near.source) == (["busy", "quiet", "far", "abroad"], SOURCE_FALLBACK)
    anywhere = await empty.recommend("stranger", visit_time=at(MONDAY + 10 * 60))  # all are awake
    assert ids(anywhere) == ["abroad", "far", "busy", "quiet"]
    assert not anywhere.places[0].HasField("distance_meters")


async def test_strangers_see_only_what_the_privacy_rule_allows(served):
    places = {
        "declared": (0, {"private": False}),
        "nearly": (ENOUGH - 1, {}),
        "enough": (ENOUGH, {}),
        "private": (ENOUGH, {"private": True}),
        "home": (ENOUGH, {"category": "Home (private)"}),
        "hidden": (ENOUGH, {"private": False, "hidden": True}),
    }
    await served.publish(
        check_ins=[
            visit for name, (people, _) in places.items() for visit in crowd_at(name, people)
        ]
        + [check_in("visitor-0", "nearly", minutes) for minutes in range(20)]
    )
    await served.publish(
        places=[place(name, TOKYO, **fields) for name, (_, fields) in places.items()]
    )
    there = {"location": TOKYO, "radius_meters": 1000, "include_current_place": True}
    for stranger in ("user-1", "nobody"):
        assert set(ids(await served.recommend(stranger, **there))) == {"declared", "enough"}
    assert set(ids(await served.recommend("visitor-0", **there))) == set(places) - {"hidden"}


async def test_a_batch_equals_its_requests_and_survives_a_bad_one(api):
    requests = [RecommendRequest(user_id=user, request_time=at(0), limit=3) for user in USERS]
    requests[1:1] = RecommendRequest(user_id="x", limit=-1), RecommendRequest(user_id="stranger")
    responses = (await api.call("BatchRecommend", requests=requests)).responses
    assert "limit" in responses[1].error and responses[2].source == SOURCE_FALLBACK
    alone = await asyncio.gather(
        *(api.recommend(user, request_time=at(0), limit=3) for user in USERS)
    )
    assert [ids(r) for r in (responses[0], *responses[3:])] == [ids(r) for r in alone]


@pytest.mark.parametrize(
    "fields",
    [
        {"limit": 101},
        {"radius_meters": 5},
        {"radius_meters": math.nan, "location": MADRID},
        {"location": Location(latitude=0, longitude=181)},
        {"weather": "frogs"},
        {"visit_time": clock.timestamp(clock.END_OF_TIME)},
        {"categories": ["a"] * 1001},
    ],
)
async def test_a_bad_request_names_its_field(empty, fields):
    with pytest.raises(InvalidInput, match=next(iter(fields))):
        await empty.recommend("ada", **fields)


async def test_a_large_catalogue_gives_much_the_same_lists_and_full_ones(served):
    asked = {"request_time": at(0)}
    exact = [ids(await served.recommend(user, **asked)) for user in USERS]
    chance = random.Random(0)
    abroad = [
        place(
            f"t{n}", north_of(TOKYO, chance.uniform(0, 40)), private=False, category=f"c{n % 500}"
        )
        for n in range(SMALL_CATALOGUE)
    ]
    await served.publish(places=abroad)
    assert [ids(await served.recommend(user, **asked)) for user in USERS] == exact
    assert len(ids(await served.recommend("user-1", categories=["c7"], limit=17))) == 17
    assert all(p.startswith("t") for p in ids(await served.recommend("stranger", location=TOKYO)))


async def test_a_damaged_bundle_is_refused_and_counting_answers(
    tmp_path, trained_models, city, caplog
):
    async with running_embedded(tmp_path, trained_models, city):
        pass
    [graph] = tmp_path.glob("models/recommend/bundles/*/*/top.onnx")
    graph.write_bytes(graph.read_bytes()[:-1])
    async with running_embedded(tmp_path) as api:
        response = await api.recommend("user-1")
    assert (response.source, len(response.places)) == (SOURCE_FALLBACK, 10)
    assert "checksum" in caplog.text
