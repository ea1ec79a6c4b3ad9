"""A place's details, GetPlace, merges, and what Publish says of the places that it takes."""

import pytest

from tests.embedded.features.test_repair import in_the_store, repaired
from tests.support.api import running_embedded
from tests.support.builders import (
    ENOUGH,
    MADRID,
    TOKYO,
    WITH_SECRET,
    check_in,
    crowd_at,
    ids,
    north_of,
    place,
    query,
    token_of,
)
from wherenext.domain.place_fields import shown_fields
from wherenext.domain.places import place_key
from wherenext.errors import Forbidden, InvalidInput, NotFound, Unavailable
from wherenext.v1.resources_pb2 import Location, Place, Route, WeatherObservation, Withheld

DETAILS = {
    "category": "Café",
    "categories": ["Bakery"],
    "brand": "Uno",
    "address": "Calle Mayor 1, Madrid",
    "other_names": ["カフェ・ウノ"],
    "opening_hours": "24/7",
    "attributes": {"rating": "4.5"},
}
CAFE = place("cafe", private=False, prominence=0.9, **DETAILS)


@pytest.fixture(params=["grpc", "http"])
async def api(request, backend):
    backend.over_http = request.param == "http"
    return backend


@pytest.fixture
async def backend(tmp_path):
    async with running_embedded(tmp_path, **WITH_SECRET) as api:
        yield api


def merge(duplicate, survivor):
    return Place(place_id=duplicate, merged_into=survivor)


def withheld(response):
    return {Withheld.Name(each.reason)[9:]: each.count for each in response.withheld}


async def test_details_reach_every_answer_and_flags_only_a_backend(api):
    await api.publish(places=[CAFE], check_ins=[check_in("ada", "cafe")])
    ada, shown = api.using(token_of("ada")), place("cafe", **DETAILS)
    got = await ada.call("GetPlace", place_id="cafe")
    assert (got.place, got.is_open, got.verified_visitors) == (shown, True, 0)
    assert list((await ada.call("GetUser", user_id="ada")).places) == [shown]
    [entry] = (await ada.recommend("ada")).places
    assert all(getattr(entry, name) == value for name, value in shown_fields(shown).items())
    got = await api.call("GetPlace", place_id="cafe")
    assert (got.place, got.withheld, got.verified_visitors) == (CAFE, 0, 1)


async def test_a_withheld_place_is_explained_to_a_backend_and_unknown_to_a_stranger(api):
    places = {
        "MERGED": merge("copy", "home"),
        "NO_LOCATION": Place(place_id="nowhere", name="Soon"),
        "HIDDEN": place("shut", hidden=True, private=False),
        "PRIVATE": place("home", private=True),
        "DWELLING": place("flat", category="Office", categories=["Apartment"]),
        "FEW_VISITORS": place("new"),
    }
    response = await api.call("Publish", places=[CAFE, *places.values()])
    await api.publish(check_ins=[check_in("bob", "home")])
    again = await api.call("Publish", places=[CAFE, *places.values()])
    assert withheld(response) == withheld(again) == dict.fromkeys(places, 1)
    eve, errors = api.using(token_of("eve")), set()
    await eve.publish(check_ins=[check_in("eve", each.place_id) for each in places.values()])
    for reason, each in places.items():
        got = await api.call("GetPlace", place_id=each.place_id)
        assert Withheld.Name(got.withheld) == f"WITHHELD_{reason}"
    for place_id in ("no-such-place", *(each.place_id for each in places.values())):
        for caller, fields in ((eve, {}), (api, {"user_id": "eve"})):
            with pytest.raises(NotFound) as error:
                await caller.call("GetPlace", place_id=place_id, **fields)
            errors.add(str(error.value))
    assert len(errors) == 1
    assert (await api.call("GetPlace", place_id="home", user_id="bob")).place == place("home")
    with pytest.raises(Forbidden):
        await eve.call("GetPlace", place_id="home", user_id="bob")
    with pytest.raises(InvalidInput, match="user_id is required"):
        await api.call("GetPlace", place_id="home", user_id="")


async def test_publish_judges_an_update_together_with_what_is_stored(backend):
    await backend.publish(places=[CAFE, place("bar"), place("new")], check_ins=crowd_at("bar"))
    updates = [Place(place_id=name, opening_hours="9-ish") for name in ("cafe", "bar", "new")]
    updates[1].opening_hours = "Mo-Fr 09:00-17:00"
    response = await backend.call("Publish", places=[Place(), *updates, updates[2]])
    assert withheld(response) == {"FEW_VISITORS": 1}
    assert list(response.unreadable_hours) == [1, 3, 4]
    await backend.settle()
    got = await backend.call("GetPlace", place_id="cafe")
    assert got.place.opening_hours == "9-ish" and not got.HasField("is_open")


@pytest.mark.parametrize("half", [{}, {"latitude": 48.1}, {"longitude": 11.6}], ids=str)
async def test_a_location_needs_both_coordinates(api, half):
    half, on_the_meridian = Location(**half), Location(latitude=51.48, longitude=0)
    response = await api.call(
        "Publish",
        queries=[query("a", "q", location=half), query("a", "q", route=Route(destination=half))],
        places=[place("half", half), place("greenwich", on_the_meridian)],
        weather=[WeatherObservation(location=half, condition="Rain", event_time={"seconds": 9})],
    )
    assert [(each.list, each.index) for each in response.rejected] == [
        *(("queries", 0), ("queries", 1), ("places", 0), ("weather", 0))
    ]
    assert all("both latitude and longitude" in each.reason for each in response.rejected)
    await api.settle()
    assert (await api.call("GetPlace", place_id="greenwich")).place.location == on_the_meridian
    for method in ("Recommend", "Suggest"):
        with pytest.raises(InvalidInput, match="both latitude and longitude"):
            await api.call(method, user_id="a", location=half)


async def test_a_merge_moves_visits_and_people_and_can_be_undone(backend):
    async def state():
        got = await backend.call("GetPlace", place_id="bar")
        return got.verified_visitors, ids(await backend.recommend("stranger"))

    crowd = crowd_at("bar", ENOUGH - 1)
    await backend.publish(
        places=[place("bar"), place("copy", name="Old Bar", private=False)],
        check_ins=[*crowd, check_in("visitor-0", "copy", 1), check_in("ada", "copy")],
    )
    assert await state() == (ENOUGH - 1, ["copy"])
    await backend.publish(places=[merge("copy", "bar")])
    assert await state() == (ENOUGH, ["bar"])  # one who has been to both counts once
    [entry] = (await backend.recommend("visitor-0")).places
    assert entry.reason.startswith("2 of your")
    ada = await backend.call("GetUser", user_id="ada")
    assert ids(ada) == [each.place_id for each in ada.check_ins] == ["bar"]
    assert (await backend.call("GetPlace", place_id="copy", user_id="x")).place.place_id == "bar"
    assert not ids(await backend.recommend("stranger", exclude_place_ids=["copy"]))
    assert not await backend.suggest("stranger", "old")

    await backend.call("DeleteUser", user_id="ada")
    await backend.settle()
    assert await state() == (ENOUGH - 1, [])
    await backend.publish(check_ins=[check_in("late", "copy")])  # an app that has the old id
    assert await state() == (ENOUGH, ["bar"])
    await backend.publish(places=[Place(place_id="copy", clear_fields=["merged_into"])])
    assert await state() == (ENOUGH - 1, ["copy"])


async def test_a_merge_opens_no_place_that_its_visitors_have_not_been_to(backend):
    copies = [place("near", north_of(MADRID, 0.05), private=True), place("far", TOKYO)]
    await backend.publish(
        places=[place("home"), *copies, merge("near", "home"), merge("far", "home")],
        check_ins=[*crowd_at("near"), check_in("eve", "far")],
    )
    for user, expected in (("visitor-0", ["home"]), ("eve", []), ("stranger", [])):
        assert ids(await backend.recommend(user)) == expected
        assert ids(await backend.call("GetUser", user_id=user)) == expected


async def test_deleting_a_survivor_erases_its_duplicates(backend):
    copies = [place(name, name="Secret", private=False) for name in ("a", "b", "c")]
    await backend.publish(places=[*copies, merge("a", "b"), merge("b", "c")])
    await backend.call("DeletePlace", place_id="c")
    await backend.settle()
    assert not ids(await backend.recommend("stranger"))
    assert b"Secret" not in repr(in_the_store(backend.settings, "SELECT * FROM state")).encode()


async def test_a_lost_survivor_is_repaired_with_its_duplicates(backend):
    await backend.publish(places=[place("bar"), merge("copy", "bar")], check_ins=crowd_at("copy"))
    in_the_store(backend.settings, "DELETE FROM state WHERE key = ?", place_key("bar"))
    with pytest.raises(Unavailable, match="being repaired"):
        await backend.call("GetPlace", place_id="copy")
    await repaired(backend)
    assert (await backend.call("GetPlace", place_id="bar")).verified_visitors == ENOUGH
    assert ids(await backend.recommend("stranger")) == ["bar"]
