"""Interactions, DeleteEvents and MergeUsers, as an app calls them."""

import pytest

from tests.support.api import running_embedded
from tests.support.builders import (
    ENOUGH,
    WITH_SECRET,
    at,
    check_in,
    ids,
    interaction,
    place,
    query,
    token_of,
)
from wherenext.common import clock
from wherenext.errors import InvalidInput
from wherenext.v1.resources_pb2 import CheckIn, Interaction, Place


@pytest.fixture(params=["grpc", "http"])
async def api(tmp_path, request):
    async with running_embedded(tmp_path, **WITH_SECRET) as api:
        api.over_http = request.param == "http"
        await api.publish(places=[place(name, private=False) for name in ("cafe", "bar")])
        yield api


async def held(api, user="ada"):
    await api.settle()
    return await api.call("GetUser", user_id=user)


async def test_an_interaction_is_kept_and_is_no_visit(api):
    await api.publish(places=[place("home", private=True), place("new")])
    sent = [
        interaction("ada", kind, "home", n) for n, kind in enumerate(["view", "directions", "save"])
    ]
    sent.append(interaction("ada", "dismiss", "bar", 9, list_id="row-1"))
    await api.publish(
        interactions=[*sent, *(interaction(f"u{n}", "Save", "new") for n in range(ENOUGH))]
    )
    user = await held(api)
    assert list(user.interactions) == sent and not user.check_ins and ids(user) == ["bar"]
    assert (user.saved_place_ids, user.dismissed_place_ids) == (["home"], ["bar"])
    assert (await api.call("GetPlace", place_id="new")).verified_visitors == 0
    [refused] = (
        await api.call("Publish", interactions=[interaction("ada", "like", "bar")])
    ).rejected
    assert (refused.list, refused.reason) == (
        "interactions",
        "kind must be one of view, save, directions, dismiss",
    )


async def test_no_number_of_views_pushes_out_a_save_a_dismissal_or_a_check_in(api):
    marks = [interaction("ada", "save", "cafe"), interaction("ada", "dismiss", "bar")]
    await api.publish(interactions=marks, check_ins=[check_in("ada", "cafe")])
    await api.publish(interactions=[interaction("ada", "view", f"p{n}", n) for n in range(1, 300)])
    user = await held(api)
    assert (user.saved_place_ids, user.dismissed_place_ids, len(user.check_ins)) == (
        ["cafe"],
        ["bar"],
        1,
    )
    await api.call("DeleteEvents", user_id="ada", place_ids=["bar", "cafe"], kinds=["DISMISS"])
    user = await held(api)
    assert (user.saved_place_ids, user.dismissed_place_ids, len(user.check_ins)) == (
        ["cafe"],
        [],
        1,
    )


EVENTS = {
    "check_ins": [
        check_in("ada", "cafe", 1, event_id="7"),
        check_in("ada", "cafe", 2),
        check_in("ada", "copy", 3),
    ],
    "queries": [query("ada", "Clínica", 4), query("ada", "🍣", 5), query("ada", "🍕", 6)],
    "interactions": [interaction("ada", "save", "cafe", 7), interaction("ada", "view", "cafe", 8)],
}


@pytest.mark.parametrize(
    ("fields", "gone"),
    [
        ({"event_ids": ["7"]}, {1}),
        ({"place_ids": ["cafe"]}, {1, 2, 3, 7, 8}),
        ({"place_ids": ["copy"], "kinds": ["check_in"], "event_time": at(2)}, {2}),
        ({"place_ids": ["cafe"], "kinds": ["save"]}, {7}),
        ({"query_texts": ["CLINICA!", "🍣"]}, {4, 5}),
    ],
    ids=str,
)
async def test_a_user_erases_just_what_they_name_and_a_retry_does_not_bring_it_back(
    api, fields, gone
):
    await api.publish(places=[Place(place_id="copy", merged_into="cafe")], **EVENTS)
    await api.using(token_of("ada")).call("DeleteEvents", user_id="ada", **fields)
    rejected = (await api.call("Publish", **EVENTS)).rejected
    assert [each.erased for each in rejected] == [True] * len(gone)
    user = await held(api)
    times = [each.event_time for each in (*user.check_ins, *user.queries, *user.interactions)]
    assert times == [at(minute) for minute in range(1, 9) if minute not in gone]
    visitors = (await api.call("GetPlace", place_id="cafe")).verified_visitors
    assert visitors == (not gone >= {1, 2, 3})


async def test_a_place_can_be_saved_again_but_a_fast_clocks_retry_stays_erased(api):
    def save(seconds_ahead):
        time = clock.timestamp(clock.now() + seconds_ahead * clock.SECOND)
        return Interaction(user_id="ada", kind="save", place_id="cafe", event_time=time)

    await api.publish(interactions=[fast := save(200)])
    await api.call("DeleteEvents", user_id="ada", place_ids=["cafe"])
    assert (await api.call("Publish", interactions=[fast])).rejected[0].erased
    assert not (await held(api)).saved_place_ids
    await api.publish(interactions=[save(1)])
    assert (await held(api)).saved_place_ids == ["cafe"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "1 to 100 entries"),
        ({"place_ids": ["p"] * 101}, "1 to 100 entries"),
        ({"event_ids": [""]}, "event_ids is empty"),
        ({"query_texts": [" "]}, "query_texts is required"),
        ({"place_ids": ["p"], "kinds": ["visit"]}, "kinds may be check_in, query, view"),
        ({"place_ids": ["p"], "kinds": ["query"]}, "nothing to match"),
    ],
)
async def test_a_deletion_that_would_match_nothing_or_is_unclear_is_refused(empty, fields, words):
    with pytest.raises(InvalidInput, match=words):
        await empty.call("DeleteEvents", user_id="ada", **fields)


async def test_the_path_and_the_body_must_name_one_user(empty):
    body = {"userId": "bob", "placeIds": ["cafe"]}
    for user, status in (("ada", 400), ("bob", 200)):
        async with empty.http.post(f"/v1/users/{user}/events:delete", json=body) as reply:
            assert reply.status == status


async def test_a_login_brings_everything_along_even_what_was_still_on_its_way(api):
    await api.publish(
        places=[place("home", private=True), place("flat", private=True)],
        check_ins=[check_in("ada", "cafe"), check_in("a:1", "cafe", 1), check_in("a:1", "home", 2)],
        queries=[query("a:1", "tapas")],
    )
    await api.using(token_of("a:1")).publish(check_ins=[check_in("a:1", "flat", 3)])
    await api.call("Publish", interactions=[interaction("a:1", "save", "bar")])
    for _ in range(2):
        await api.call("MergeUsers", user_id="ada", from_user_id="a:1")
    await api.publish(check_ins=[check_in("a:1", "bar", 4)])  # from the phone's offline queue
    later = CheckIn(user_id="a:1", place_id="bar", event_time=clock.timestamp(clock.now() + 9))
    await api.publish(check_ins=[later])

    ada = await held(api)
    assert [each.place_id for each in ada.check_ins] == ["cafe", "cafe", "home", "flat", "bar"]
    assert ids(ada) == ["cafe", "home", "bar"], "an unverified check-in still opens nothing"
    assert (ada.saved_place_ids, list(ada.queries)) == (["bar"], [query("ada", "tapas")])
    visitor = await held(api, "a:1")
    assert list(visitor.check_ins) == [later] and not (visitor.queries or visitor.interactions)
    assert (await api.call("GetPlace", place_id="cafe")).verified_visitors == 1

    await api.call("DeleteUser", user_id="a:1")
    assert await held(api) == ada
    for into, words in (("a:1", "merged into another"), ("ada", "another user")):
        with pytest.raises(InvalidInput, match=words):
            await api.call("MergeUsers", user_id=into, from_user_id="ada")
