import gzip
import json

import pytest

from tests.support.api import running_embedded
from tests.support.builders import ENOUGH, MADRID, TOKYO, at, crowd_at, north_of, place, query
from wherenext.datasets.synthetic import ROUTE_NEEDS
from wherenext.errors import InvalidInput
from wherenext.v1.recommender_pb2 import SOURCE_FALLBACK, SOURCE_MODEL
from wherenext.v1.resources_pb2 import Location, Place, Route

USERS = [f"user-{number}" for number in range(1, 31)]


@pytest.fixture(
    params=[pytest.param("model over gRPC", marks=pytest.mark.slow), "fallback over HTTP"]
)
def models(request):
    return request.getfixturevalue("trained_models") if request.param.startswith("model") else None


@pytest.fixture
async def box(tmp_path, models):
    """An empty system in which ada has searched once. The models have seen nothing in it."""
    has_model = models is not None
    async with running_embedded(tmp_path, models) as api:
        api.over_http = not has_model
        await api.publish(queries=[query("ada", "zzz", location=MADRID)])
        source = (await api.call("Suggest", user_id="ada")).source
        assert source == (SOURCE_MODEL if has_model else SOURCE_FALLBACK)
        yield api


def public(*names, **fields):
    return [place(name, private=False, **fields) for name in names]


def by_people(text, people):
    return [query(f"searcher-{number}", text) for number in range(people)]


async def test_starts_come_before_later_words_and_those_before_typos(box):
    await box.publish(
        places=public("Central Park", "Grand Central Terminal", "Sentral Plaza", "Concentrate"),
        check_ins=crowd_at("Sentral Plaza", 50) + crowd_at("Grand Central Terminal", 20),
        queries=[query("ada", "Sentral Plaza", minutes) for minutes in range(20)],
    )
    assert await box.suggest("ada", "central") == [
        "Central Park",
        "Grand Central Terminal",
        "Sentral Plaza",
    ]
    assert await box.suggest("ada", "central", limit=1) == ["Central Park"]
    assert await box.suggest("ada", "cen") == ["Central Park", "Grand Central Terminal"]


async def test_a_suggestion_keeps_its_proper_spelling_and_comes_once(box):
    await box.publish(
        places=[
            *public("McDonald's"),
            place("2", name="McDonald's", private=False, category="Café"),
        ],
        queries=[
            query("ada", "MCDONALDS", 1),
            query("ada", "mcdonalds", 2),
            *by_people("cafe", 5),
            query("ada", "my dentist", 3),
            query("ada", "My  Dentist", 4),
        ],
    )
    assert await box.suggest("ada", "mcdonalds") == ["McDonald's"]
    assert await box.suggest("ada", "CAFE") == ["Café"]
    assert sorted(await box.suggest("ada")) == ["Café", "McDonald's", "My Dentist", "zzz"]


async def test_real_japanese_names_match_from_within(box, real_data):
    features = json.loads(
        gzip.decompress((real_data / "formats/osm_japan_cafe.geojson.gz").read_bytes())
    )
    names = {feature["properties"].get("name") for feature in features["features"]} - {None}
    await box.publish(places=public(*(name for name in names if len(name) < 100)))
    for typed, meant in (("珈琲", "珈琲"), ("ﾊﾞｯｸ", "バック"), ("パ", "パ"), ("ハ", "ハ")):
        found = await box.suggest("ada", typed)
        assert found and set(found) <= names
        assert all(meant in name or chr(ord(meant[0]) - 0x60) in name for name in found)


async def test_a_query_is_its_authors_alone_until_enough_people_have_made_it(box):
    await box.publish(
        queries=by_people("Taco Tuesday", ENOUGH - 1)
        + [query("searcher-0", "Taco Tuesday", m) for m in range(9)]
    )
    assert await box.suggest("searcher-0", "taco") == ["Taco Tuesday"]
    for stranger in ("ada", "nobody"):
        assert "Taco Tuesday" not in await box.suggest(stranger) + await box.suggest(
            stranger, "taco"
        )

    await box.publish(queries=[query("last", "TACO TUESDAY!!!")])
    assert await box.suggest("nobody", "taco") == ["taco tuesday"], "no one's own spelling"
    await box.publish(queries=[query("extra", "Taco Tuesday")])
    assert await box.suggest("ada", "taco") == ["Taco Tuesday"]

    for user in ("last", "extra"):
        await box.call("DeleteUser", user_id=user)
    await box.settle()
    assert await box.suggest("ada", "taco") == await box.suggest("extra", "taco") == []


async def test_private_and_hidden_places_are_not_suggested(box):
    await box.publish(
        places=[
            place("Tim's House"),
            place("Tim's Den", private=True, category="Tim's kind"),
            *public("Tim's Bar"),
        ],
        check_ins=crowd_at("Tim's House", ENOUGH - 1) + crowd_at("Tim's Den"),
        queries=[query("ada", "tims bar"), *by_people("Tim's Bar", ENOUGH)],
    )
    assert await box.suggest("ada", "tim") == ["Tim's Bar"]
    await box.publish(places=[Place(place_id="Tim's Bar", hidden=True)])
    assert await box.suggest("ada", "tim") == await box.suggest("nobody", "tim") == []
    await box.publish(
        places=[place("Tim's Bar", name="Tim's Inn", hidden=False)],
        check_ins=crowd_at("Tim's House"),
    )
    response = await box.call("Suggest", user_id="nobody", prefix="tim")
    assert {s.text: s.place_id for s in response.suggestions} == {
        "Tim's Inn": "Tim's Bar",
        "Tim's House": "Tim's House",
        "Tim's Bar": "",
    }


async def test_the_nearer_of_equals_comes_first_and_a_chain_gives_its_nearest_branch(box):
    north = north_of(MADRID, 9)
    await box.publish(
        places=public("Deli One", "Chain")
        + public("Deli Two", location=north)
        + [place("branch", north, name="Chain", private=False)]
    )
    for here, delis, branch in (
        (MADRID, ["Deli One", "Deli Two"], "Chain"),
        (north, ["Deli Two", "Deli One"], "branch"),
    ):
        assert await box.suggest("ada", "deli", location=here) == delis
        [chain] = (await box.call("Suggest", user_id="ada", prefix="ch", location=here)).suggestions
        assert chain.place_id == branch


async def test_an_unknown_user_gets_popular_suggestions_nearby(box):
    await box.publish(
        places=public("Busy", "Quiet") + public("Abroad", location=TOKYO),
        check_ins=crowd_at("Busy", 9) + crowd_at("Abroad", 30),
    )
    assert await box.suggest("nobody", location=MADRID) == ["Busy", "Quiet", "Abroad"]
    assert await box.suggest("nobody") == ["Abroad", "Busy", "Quiet"]


async def test_a_prefix_restricts_before_the_list_is_cut(box):
    await box.publish(
        places=public(*(f"Alpha {n}" for n in range(700))) + public("Omega", location=TOKYO)
    )
    assert await box.suggest("ada", "o") == ["Omega"]
    assert len(await box.suggest("ada", "a", limit=100)) == 100


async def test_request_time_ignores_later_queries(box):
    await box.publish(queries=[query("ada", "later", 5, location=TOKYO)])
    assert await box.suggest("ada", request_time=at(4)) == ["zzz"]
    assert sorted(await box.suggest("ada", request_time=at(5))) == ["later", "zzz"]


async def test_the_model_uses_the_route(served):
    await served.publish(queries=[query(user, "museum", location=MADRID) for user in USERS])
    for mode, (need, _) in ROUTE_NEEDS.items():
        route = Route(destination=north_of(MADRID, 2), travel_mode=mode)
        firsts = [
            await served.suggest(user, route=route, request_time=at(2), limit=1) for user in USERS
        ]
        assert firsts.count([need]) > 0.8 * len(USERS)
    plain = [await served.suggest(user, request_time=at(2), limit=1) for user in USERS]
    assert not {text for [text] in plain} & {
        need for min_visitors in ROUTE_NEEDS.values() for need in min_visitors
    }


@pytest.mark.parametrize(
    "fields",
    [
        {"prefix": "x" * 257},
        {"limit": -1},
        {"route": Route(destination=Location(latitude=91, longitude=0))},
    ],
)
async def test_a_bad_request_names_its_field(empty, fields):
    with pytest.raises(InvalidInput, match=next(iter(fields))):
        await empty.suggest("ada", **fields)
