import pytest

from tests.support.builders import (
    MADRID,
    TOKYO,
    at,
    check_in,
    ids,
    interaction,
    north_of,
    place,
    query,
)
from wherenext.v1.resources_pb2 import Place

SUSHI = {"Kiro", "Umi", "Sushi Go"}
DAY = 24 * 60


@pytest.fixture
async def town(empty):
    """Ada has a usual café, and the places of interest are further off than many others."""
    far = {
        "Kiro": {"category": "Sushi Restaurant"},
        "Umi": {"category": "restaurant", "categories": ["sushi"]},
        "Sushi Go": {"category": "takeaway"},
        "Sushiro Tyres": {"category": "garage"},
        "Norte": {"category": "shop", "brand": "Decathlon"},
        "寿司屋": {"category": "shop"},
        "Prado": {"category": "museum"},
        "Sofia": {"category": "museum"},
    }
    places = [place(f"near {n}", north_of(MADRID, n / 50), category="cafe") for n in range(15)]
    places += [place(name, north_of(MADRID, 6), **fields) for name, fields in far.items()]
    places += [place("Edo", TOKYO, category="museum"), place("Tsukiji", TOKYO, category="sushi")]
    for each in places:
        each.private = False
    await empty.publish(places=places, check_ins=[check_in("ada", "near 0", -9 * DAY)])
    return empty


async def listed(api, user="ada", minutes=0, **fields):
    """Each place's reason."""
    fields = {"request_time": at(minutes), "include_closed": True} | fields
    return {each.place_id: each.reason for each in (await api.recommend(user, **fields)).places}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("SUSHI!", SUSHI),
        ("sushi near me", SUSHI),
        ("museums", {"Prado", "Sofia"}),
        ("decathlon", {"Norte"}),
        ("寿司", {"寿司屋"}),
        ("sush", set()),
    ],
)
async def test_a_search_brings_the_places_nearby_that_answer_it(town, text, found):
    before = await listed(town)
    await town.publish(queries=[query("ada", text, -5)])
    after = await listed(town)
    assert after.keys() - before.keys() == found
    assert all(after[each] == f"You searched for “{text}”" for each in found)


async def test_a_search_counts_from_its_time_until_it_fades_or_is_met(town):
    before = await listed(town, minutes=-60)
    await town.publish(queries=[query("ada", "sushi", -minutes) for minutes in range(1, 6)])
    assert await listed(town, minutes=-60) == before
    assert SUSHI.isdisjoint(await listed(town, minutes=3 * DAY))
    assert SUSHI & {*await listed(town, exclude_categories=["sushi"])} == SUSHI - {"Umi"}

    await town.publish(check_ins=[check_in("ada", "near 1", 10), check_in("ada", "Umi", 20)])
    assert {*await listed(town, minutes=15)} >= SUSHI
    assert "searched" not in str(await listed(town, minutes=30, limit=100))
    await town.publish(queries=[query("ada", "sushi", 40), query("ada", "prado", 45)])
    await town.publish(check_ins=[check_in("ada", "Prado", 45)])
    reasons = set((await listed(town, minutes=50, limit=100)).values())
    assert {each for each in reasons if "searched" in each} == {"You searched for “sushi”"}


async def test_someone_who_has_only_searched_is_steered_where_they_searched(town):
    await town.publish(queries=[query("new", "sushi", -1, location=TOKYO)])
    assert next(iter(await listed(town, "new"))) == "Tsukiji"
    assert {*await listed(town, "new", location=MADRID)} >= SUSHI


async def test_a_banned_query_or_a_hidden_name_is_never_said_back(town):
    await town.publish(queries=[query("ada", "Sushi", -2), query("ada", "Prado", -1)])
    await town.publish(
        places=[Place(place_id="Prado", hidden=True), place("Prado Bar", private=False)]
    )
    await town.call("BanPhrase", text="sushi")
    await town.settle()
    assert "searched" not in str(await listed(town, limit=100))


@pytest.mark.parametrize(
    ("kind", "reason", "lasts"),
    [
        ("view", "Like Prado, which you looked at", 2),
        ("save", "Like Prado, which you saved", 28),
        ("directions", "Like Prado, which you asked the way to", 1),
    ],
)
async def test_an_interaction_brings_its_place_and_the_like_and_fades(town, kind, reason, lasts):
    def asked(minutes):
        return town.recommend("ada", request_time=at(minutes), include_closed=True, limit=100)

    before, later = await asked(0), await asked(lasts * DAY + 60)
    await town.publish(interactions=[interaction("ada", kind, "Prado", 1)])
    assert await asked(0) == before and ids(await asked(lasts * DAY + 60)) == ids(later)
    fresh, faded = [{it.place_id: it for it in (await asked(m)).places} for m in (2, DAY / 2)]
    assert {"Prado", "Sofia"} <= set(list(fresh)[:10]) - set(ids(before)[:10])
    assert fresh["Prado"].score > faded["Prado"].score and fresh["Sofia"].reason == reason
    # The user has not moved, nor been there.
    assert fresh["near 0"].distance_meters == 0 and list(fresh)[-1] in ("Edo", "Tsukiji")
    assert "Prado" in await listed(town, minutes=2, exclude_visited=True)


@pytest.mark.parametrize("ending", ["dismiss", "visit", "hide", "delete"])
async def test_what_ends_an_interest(town, ending):
    await town.publish(interactions=[interaction("ada", "view", "Prado", -10)])
    match ending:
        case "dismiss":
            await town.publish(interactions=[interaction("ada", "dismiss", "Prado", -5)])
        case "visit":
            await town.publish(check_ins=[check_in("ada", "Prado", -5)])
        case "hide":
            await town.publish(places=[Place(place_id="Prado", hidden=True)])
        case "delete":
            await town.call("DeleteEvents", user_id="ada", place_ids=["Prado"])
            await town.settle()
    assert "looked" not in str(await listed(town, limit=100))


async def test_a_view_far_away_brings_only_the_like_nearby(town):
    await town.publish(interactions=[interaction("ada", "view", "Edo", -1)])
    assert {"Edo", "Prado", "Sofia"} & {*await listed(town)} == {"Prado", "Sofia"}


async def test_a_guessed_private_place_steers_nothing(town):
    await town.publish(places=[place("secret", category="museum", private=True)])
    before = await listed(town, limit=100)
    await town.publish(interactions=[interaction("ada", k, "secret", -1) for k in ("view", "save")])
    assert list((await listed(town, limit=100)).items()) == list(before.items())


async def test_a_steered_lists_pages_are_the_same_as_one_long_list(town):
    await town.publish(
        queries=[query("ada", "sushi", -1)], interactions=[interaction("ada", "save", "Prado", -1)]
    )
    paged, token = [], ""
    for _ in range(5):
        page = await town.call(
            "Recommend", user_id="ada", request_time=at(0), limit=3, page_token=token
        )
        paged, token = paged + ids(page), page.next_page_token
    assert paged == ids(await town.recommend("ada", request_time=at(0), limit=15))


async def test_a_model_is_steered_too(served):
    before = await served.recommend("user-1", request_time=at(0))
    listed_kinds = {entry.category for entry in before.places}
    public = await served.recommend("stranger", request_time=at(0), limit=100)
    wanted = next(entry for entry in public.places if entry.category not in listed_kinds)
    await served.publish(queries=[query("user-1", wanted.category, 1)])
    after = await served.recommend("user-1", request_time=at(2), include_closed=True)
    assert after.model_version == before.model_version != ""
    assert wanted.category in {entry.category for entry in after.places}
