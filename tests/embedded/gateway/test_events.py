import asyncio
import math
from urllib.parse import quote

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.support.api import running_embedded
from tests.support.builders import MADRID, at, check_in, crowd_at, ids, place, query
from wherenext.common import clock
from wherenext.errors import InvalidInput
from wherenext.v1.resources_pb2 import CheckIn, Location, Place, Route, WeatherObservation


@pytest.mark.parametrize("over_http", [False, True])
async def test_publish_names_each_bad_item_and_keeps_its_neighbours(empty, over_http):
    empty.over_http = over_http
    tomorrow = clock.timestamp(clock.now() + clock.DAY)
    response = await empty.call(
        "Publish",
        check_ins=[
            check_in("", "cafe"),
            check_in("ada", "cafe"),
            CheckIn(user_id="ada", place_id="cafe"),
            CheckIn(user_id="ada", place_id="cafe", event_time=tomorrow),
            check_in("ada", "x" * 129),
        ],
        queries=[query("ada", " "), query("ada", "tea", route=Route(travel_mode="flying"))],
        places=[
            place("p", Location(latitude=math.nan, longitude=0)),
            Place(place_id="p"),
            Place(place_id="p", clear_fields=["location"]),
        ],
        weather=[WeatherObservation(event_time=at(0), location=MADRID, condition="Frogs")],
    )
    assert [(r.list, r.index, r.reason.split()[0]) for r in response.rejected] == [
        ("check_ins", 0, "user_id"),
        ("check_ins", 2, "event_time"),
        ("check_ins", 3, "event_time"),
        ("check_ins", 4, "place_id"),
        ("queries", 0, "text"),
        ("queries", 1, "route.travel_mode"),
        ("places", 0, "location.latitude"),
        ("places", 1, "location"),
        ("places", 2, "clear_fields"),
        ("weather", 0, "condition"),
    ]
    await empty.settle()
    assert list((await empty.call("GetUser", user_id="ada")).check_ins) == [check_in("ada", "cafe")]


async def test_a_malformed_json_event_does_not_fail_its_neighbours(empty):
    good = {"user_id": "ada", "place_id": "cafe", "event_time": "2025-01-01T10:00:00+02:00"}
    body = {"check_ins": [good | {"event_time": "noon"}, good | {"user_id": ""}, good, 7]}
    async with empty.http.post("/v1/events", json=body) as reply:
        rejected = (await reply.json())["rejected"]
    assert [entry["index"] for entry in rejected] == [0, 1, 3]
    assert "event_time" in rejected[0]["reason"]
    await empty.settle()
    assert len((await empty.call("GetUser", user_id="ada")).check_ins) == 1


async def test_too_many_items_are_refused_whole(empty):
    with pytest.raises(InvalidInput, match="limit is 10000"):
        await empty.call("Publish", check_ins=[check_in("ada", "cafe", n) for n in range(10_001)])


async def test_get_user_returns_the_last_hundred_oldest_first_for_any_id(empty):
    user = "a/b c?ü{%}"
    sent = [check_in(user, f"p{n % 9}", n, event_id=f"e{n}") for n in range(300)]
    await empty.publish(check_ins=sent[::-1] + sent, queries=[query(user, "tea")])
    window = await empty.call("GetUser", user_id=user)
    assert (list(window.check_ins), list(window.queries)) == (sent[200:], [query(user, "tea")])
    async with empty.http.get(f"/v1/users/{quote(user, safe='')}") as reply:
        assert [c["eventId"] for c in (await reply.json())["checkIns"]] == [
            c.event_id for c in sent[200:]
        ]


async def test_a_deleted_user_stays_deleted_and_no_longer_counts(empty):
    history = {"check_ins": crowd_at("bar"), "queries": [query("visitor-0", "tea")]}
    await empty.publish(places=[place("bar")], **history)
    assert ids(await empty.recommend("stranger")) == ["bar"]

    async with empty.http.delete("/v1/users/visitor-0") as reply:
        assert reply.status == 200
    rejected = (await empty.call("Publish", **history)).rejected
    assert [(r.list, r.index, r.erased) for r in rejected] == [(name, 0, True) for name in history]
    await empty.settle()
    assert not (await empty.call("GetUser", user_id="visitor-0")).ListFields()
    assert ids(await empty.recommend("stranger")) == ids(await empty.recommend("visitor-0")) == []

    fresh = CheckIn(user_id="visitor-0", place_id="bar", event_time=clock.timestamp(clock.now()))
    await empty.publish(check_ins=[fresh])
    assert list((await empty.call("GetUser", user_id="visitor-0")).check_ins) == [fresh]
    assert ids(await empty.recommend("stranger")) == ["bar"]


async def test_embedded_mode_keeps_its_state_across_restarts(tmp_path):
    async with running_embedded(tmp_path) as first:
        await first.call("Publish", places=[place("cafe")], check_ins=[check_in("ada", "cafe")])
    async with running_embedded(tmp_path) as second:
        assert ids(await second.recommend("ada")) == ["cafe"]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"{", "JSON"),
        (b"\xff", "JSON"),
        (b"[]", "object"),
        (b"{}", "user_id"),
        (b'{"user_id": "a", "limit": "many"}', "limit"),
        (b'{"user_id": "a", "limt": 3}', "limt"),
        (b'{"user_id": "a", "visit_time": "soon"}', "visit_time"),
        (b'{"user_id": "a", "location": 5}', "location"),
        (b'{"user_id": "\\ud800"}', "user_id"),
    ],
)
async def test_a_bad_body_gets_400_naming_the_cause(empty, body, named):
    async with empty.http.post("/v1/recommend", data=body) as reply:
        error = (await reply.json())["error"]
    assert (reply.status, error["status"]) == (400, "INVALID_ARGUMENT")
    assert named in error["message"]


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://other.example"}, {"Host": "other.example:80"}]
)
async def test_another_sites_page_cannot_call_loopback(empty, headers):
    async with empty.http.get("/v1/users/ada", headers=headers) as reply:
        assert reply.status == 403


async def test_health_and_reflection_answer(empty):
    def inspect():
        with grpc.insecure_channel(f"127.0.0.1:{empty.settings.grpc_port}") as channel:
            request = health_pb2.HealthCheckRequest(service="wherenext.v1.Recommender")
            status = health_pb2_grpc.HealthStub(channel).Check(request).status
            return status, ProtoReflectionDescriptorDatabase(channel).get_services()

    await asyncio.sleep(0.2)
    status, services = await asyncio.to_thread(inspect)
    assert status == health_pb2.HealthCheckResponse.SERVING
    assert {"wherenext.v1.Events", "wherenext.v1.Recommender"} <= set(services)
