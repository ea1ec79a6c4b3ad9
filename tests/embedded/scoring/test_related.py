import asyncio
from contextlib import aclosing

import pytest

from tests.support.api import running_embedded
from tests.support.builders import (
    MADRID,
    TOKYO,
    WITH_SECRET,
    at,
    check_in,
    ids,
    interaction,
    north_of,
    place,
    token_of,
)
from wherenext.domain.kinds import Topic
from wherenext.errors import InvalidInput, NotFound
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.records import parse_record
from wherenext.v1.resources_pb2 import Place, Viewport


def public(place_id, category, km=0.1, **fields):
    return place(place_id, north_of(MADRID, km), category=category, private=False, **fields)


def moves(start, end, people, minutes=60):
    for user in people:
        yield check_in(user, start, -1000)
        yield check_in(user, end, minutes - 1000)


@pytest.fixture
async def town(tmp_path):
    async with running_embedded(tmp_path, **WITH_SECRET) as api:
        await api.publish(
            places=[
                public("bean", "cafe", 0, brand="Bean", attributes={"wifi": "yes"}),
                public("bean 2", "cafe", 0.6, brand="Bean"),
                public("wired", "cafe", 0.3, attributes={"wifi": "yes"}),
                public("plain", "cafe", 0.3),
                public("distant", "cafe", 9),
                public("tea", "tea room", 0.2),
                public("museum", "museum", 0.4),
                public("park", "park", 5),
                place("home", category="cafe", private=True),
            ],
            check_ins=[check_in("ada", "home", -2000)],
        )
        yield api


async def related(api, place_id="bean", **fields):
    return await api.call("Related", place_id=place_id, request_time=at(0), **fields)


def codes(response):
    return {entry.place_id: entry.reason_code for entry in response.places}


@pytest.mark.parametrize("over_http", [False, True])
async def test_on_day_one_next_gives_neighbours_of_other_kinds_and_claims_no_move(town, over_http):
    town.over_http = over_http
    response = await related(town)
    assert ids(response)[0] == "museum" and {"bean", "home"}.isdisjoint(ids(response))
    assert set(codes(response).values()) == {"nearby", "distance"}
    assert response.places[0].distance_meters == 400 and response.list_id
    from_tokyo = await related(town, location=TOKYO)
    assert ids(from_tokyo) == ids(response) and from_tokyo.places[0].distance_meters > 10**7


async def test_a_move_needs_five_verified_people_and_two_public_places(town):
    await town.publish(check_ins=[*moves("bean", "park", "abcd"), *moves("bean", "home", "vwxyz")])
    await town.publish(check_ins=moves("bean", "park", "f", minutes=7 * 60))
    await town.publish(check_ins=[*moves("park", "bean", "g"), *moves("home", "tea", "qrstu")])
    for user in "mnop":
        await town.using(token_of(user)).publish(check_ins=moves("bean", "park", user))
    response = await related(town, user_id="v")
    assert "people_go_next" not in codes(response).values() and "home" not in ids(response)
    assert "people_go_next" not in codes(await related(town, "home", user_id="q")).values()

    await town.publish(check_ins=moves("bean", "park", "e"))
    response = await related(town)
    assert (
        next(iter(codes(response).items())) == ("park", "people_go_next")
        and len(ids(response)) == 7
    )
    assert 0.5 < sum(entry.score for entry in response.places) <= 1
    assert "park" not in ids(await related(town, radius_meters=1000))

    await town.call("DeleteUser", user_id="e")
    await town.settle()
    assert "people_go_next" not in codes(await related(town)).values()


async def test_similar_goes_by_brand_attributes_category_and_then_type(town):
    response = await related(town, relation="Similar")
    assert set(ids(response)[:2]) == {"bean 2", "wired"}
    assert ids(response)[2:] == ["plain", "distant", "tea"]
    assert codes(response) == {
        "bean 2": "same_brand",
        **dict.fromkeys(("wired", "plain", "distant"), "same_category"),
        "tea": "similar_kind",
    }
    assert dict(response.places[2].reason_arguments) == {"category": "cafe"}
    assert ids(await related(town, relation="similar", categories=["park"])) == ["park"]
    assert ids(await related(town, "park", relation="similar")) == []


async def test_shared_visitors_count_from_five_on(town):
    async def scores():
        response = await related(town, relation="similar", place_ids=["museum", "park", "home"])
        return {entry.place_id: (entry.score, entry.reason_code) for entry in response.places}

    await town.publish(check_ins=[check_in(user, "park", -9000) for user in "abcde"])
    alone = await scores()
    await town.publish(check_ins=[check_in(user, "bean") for user in "abcdz"])
    assert await scores() == alone and list(alone) == ["museum", "park"]
    await town.publish(check_ins=[check_in("e", "bean")])
    assert [(each, code) for each, (_, code) in (await scores()).items()] == [
        ("park", "shared_visitors"),
        ("museum", "nearby"),
    ]


@pytest.mark.parametrize("relation", ["next", "similar"])
async def test_it_takes_recommends_filters_pages_and_user(town, relation):
    async def listed(**fields):
        return ids(await related(town, relation=relation, **fields))

    whole, paged, token = await listed(), [], ""
    for _ in range(0, len(whole), 2):
        page = await related(town, relation=relation, limit=2, page_token=token)
        paged, token = paged + ids(page), page.next_page_token
    assert sorted(paged) == sorted(whole) and not token

    assert await listed(attributes={"wifi": "yes"}) == ["wired"]
    box = Viewport(low=north_of(MADRID, 8), high=north_of(MADRID, 10))
    assert await listed(viewport=box) == ["distant"]
    assert (await listed(boosts={"distant": 1e6}))[0] == "distant"
    await town.publish(
        check_ins=[check_in("ada", "plain", -1500)],
        interactions=[interaction("ada", "dismiss", "wired", -5)],
        places=[Place(place_id="tea", opening_hours="Mo 08:00-09:00")],
    )
    assert set(whole) - set(await listed(user_id="ada")) == {"wired", "tea"}
    assert set(whole) - set(await listed(user_id="ada", exclude_visited=True)) == {
        "wired",
        "tea",
        "plain",
    }
    assert "plain" in await listed(user_id="ada", only_visited=True)


async def test_a_place_that_may_not_be_seen_is_like_an_unknown_one(town):
    await town.publish(
        places=[Place(place_id="tea", hidden=True)], check_ins=[check_in("ada", "tea")]
    )
    await town.using(token_of("eve")).publish(check_ins=[check_in("eve", "home", -5)])
    refused = [
        related(town, place_id, user_id=user, relation=relation)
        for place_id, user in (("no", ""), ("home", ""), ("home", "eve"), ("tea", "ada"))
        for relation in ("next", "similar")
    ]
    *errors, answer = await asyncio.gather(
        *refused, related(town.using(token_of("ada")), "home"), return_exceptions=True
    )
    assert {(type(each), str(each)) for each in errors} == {(NotFound, "there is no such place")}
    assert "museum" in ids(answer)
    for fields in ({"place_id": ""}, {"relation": "near"}, {"limit": 101}, {"page_token": "x"}):
        with pytest.raises(InvalidInput, match=next(iter(fields))):
            await related(town, **fields)


async def test_a_duplicate_stands_for_its_survivor(town):
    await town.publish(
        places=[public("copy", "bar", 0, merged_into="bean")],
        check_ins=[*moves("copy", "park", "abc"), *moves("bean", "park", "de")],
    )
    response = await related(town, "copy")
    assert response.places == (await related(town)).places
    assert codes(response)["park"] == "people_go_next" and "bean" not in ids(response)


@pytest.mark.parametrize("relation", ["next", "similar"])
async def test_scores_tell_nothing_of_a_guessed_id(town, relation):
    guessed, unknown = [
        await related(town, relation=relation, place_ids=["park", "plain", other])
        for other in ("home", "no")
    ]
    assert guessed.places == unknown.places and len(guessed.places) == 2


async def test_a_users_list_is_logged_with_its_surface(tmp_path):
    async with running_embedded(tmp_path, served_sample=1) as api:
        await api.publish(places=[public("bean", "cafe"), public("other", "cafe")])
        await api.call("Related", place_id="bean")
        list_ids = [
            (await api.call("Related", place_id="bean", user_id="ada", surface=surface)).list_id
            for surface in ("", "sidebar")
        ]
        await api.settle()
    async with aclosing(SqliteLog(api.settings.log_file)) as log:
        records = await log.read(Topic.SERVED, {}, 10)
    logged = [each for record in records for each in parse_record(record.value).served]
    assert [(it.list_id, it.surface, it.items) for it in logged] == [
        (list_ids[0], "related", ["other"]),
        (list_ids[1], "sidebar", ["other"]),
    ]
