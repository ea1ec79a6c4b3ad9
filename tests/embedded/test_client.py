import asyncio
import json
from datetime import UTC, datetime

import pytest

from tests.support.builders import MADRID, TOKYO, at, check_in, ids, place, query
from tests.support.programs import run
from wherenext.client import Client, ListOptions
from wherenext.errors import InvalidInput
from wherenext.process.supervisor import WHERENEXT
from wherenext.v1.recommender_pb2 import RecommendRequest, RelatedRequest


async def test_the_client_checks_in_and_asks(empty):
    def use():
        with Client(f"127.0.0.1:{empty.settings.grpc_port}") as client:
            client.publish(places=[place("cafe")])
            client.check_in("ada", "cafe", datetime(2025, 1, 1, tzinfo=UTC))
            asyncio.run_coroutine_threadsafe(empty.settle(), loop).result()
            assert ids(client.recommend("ada", location=(40.4, -3.7), radius_meters=5000)) == [
                "cafe"
            ]
            assert len(client.get_user("ada").check_ins) == 1
            with pytest.raises(InvalidInput, match="place_id"):
                client.check_in("ada", "")
            with pytest.raises(InvalidInput, match="limit"):
                client.recommend("ada", limit=-1)

    loop = asyncio.get_running_loop()
    await asyncio.to_thread(use)


@pytest.fixture
async def client(empty):
    """Its calls block, so the tests make them on another thread."""
    await empty.publish(
        places=[
            place("cafe", name="Café", private=False),
            place("cafe-tokyo", TOKYO, name="Café", private=False),
            place("cake-shop", private=False),
        ],
        check_ins=[check_in("ada", "cafe-tokyo")],
        queries=[query("ada", "calamari"), query("ada", "candles", 5)],
    )
    with Client(f"127.0.0.1:{empty.settings.grpc_port}") as opened:
        yield opened


async def test_suggest_sends_each_of_its_options(client):
    async def suggest(*arguments, **options):
        return (await asyncio.to_thread(client.suggest, "ada", *arguments, **options)).suggestions

    assert [each.text for each in await suggest("ca", limit=2)] == ["candles", "calamari"]
    before = datetime.fromtimestamp(at(1).seconds, UTC)
    assert [each.text for each in await suggest(limit=1, request_time=before)] == ["calamari"]
    for location, branch in (((40.4, -3.7), "cafe"), ((35.7, 139.8), "cafe-tokyo")):
        assert [each.place_id for each in await suggest("caf", location=location)] == [branch]
    for name, wrong in (("destination", (91, 0)), ("travel_mode", "flying")):
        with pytest.raises(InvalidInput, match=f"route.{name}"):
            await suggest(**{name: wrong})


async def test_batch_recommend_answers_in_order_around_a_bad_request(client):
    requests = (
        RecommendRequest(user_id="ada", limit=1),
        RecommendRequest(),
        RecommendRequest(user_id="bob", location=MADRID, radius_meters=100),
    )
    ada, bad, bob = await asyncio.to_thread(client.batch_recommend, iter(requests))
    assert (ids(ada), sorted(ids(bob))) == (["cafe-tokyo"], ["cafe", "cake-shop"])
    assert bad.error == "user_id is required"


async def test_delete_user_returns_once_the_user_is_gone(client):
    assert (await asyncio.to_thread(client.get_user, "ada")).queries
    await asyncio.to_thread(client.delete_user, "ada")
    assert not (await asyncio.to_thread(client.get_user, "ada")).ListFields()
    assert not (await asyncio.to_thread(client.suggest, "ada", "cal")).suggestions


async def test_the_client_dismisses_undoes_and_merges(client, empty):
    async def call(method, *arguments, **options):
        answer = await asyncio.to_thread(method, *arguments, **options)
        await empty.settle()
        return answer

    await call(client.interact, "guest", "cake-shop", "dismiss", list_id="row-1")
    await call(client.check_in, "guest", "cafe", event_id="visit", list_id="row-2")
    await call(client.merge_users, "bob", from_user_id="guest")
    bob = await call(client.get_user, "bob")
    assert (bob.interactions[0].list_id, bob.check_ins[0].list_id) == ("row-1", "row-2")
    assert "cake-shop" not in ids(await call(client.related, "cafe", user_id="bob"))
    await call(client.delete_events, "bob", place_ids=["cake-shop"], kinds=["dismiss"])
    assert ids(await call(client.related, "cafe", user_id="bob", limit=1)) == ["cake-shop"]
    with pytest.raises(InvalidInput, match="kind"):
        await call(client.interact, "bob", "cafe", "like")
    with pytest.raises(InvalidInput, match="place_ids cannot be a string"):
        await call(client.delete_events, "bob", place_ids="cafe")


def test_the_client_has_every_option_of_a_list():
    options = set(ListOptions.__annotations__) | {"user_id"}
    assert options | {"weather"} == set(RecommendRequest.DESCRIPTOR.fields_by_name)
    assert options | {"place_id", "relation"} == set(RelatedRequest.DESCRIPTOR.fields_by_name)


async def test_the_client_and_the_command_page_through_the_same_list(client, empty):
    await empty.publish(
        places=[place(name, attributes={"url": "a=b"}) for name in ("cafe", "cake-shop")]
    )
    options = {"viewport": ((40, -4), (41, -3)), "attributes": {"url": "a=b"}, "max_per_brand": 0}
    first = await asyncio.to_thread(
        client.recommend, "ada", limit=1, boosts={"cafe": 1e-6}, exclude_visited=True, **options
    )
    command = (
        f"recommend ada --address 127.0.0.1:{empty.settings.grpc_port} --viewport 40,-4,41,-3 "
        "--attribute url=a=b --max-per-brand 0 --boost cafe=1e-6 --exclude-visited --json"
    )
    arguments = [*command.split(), f"--page-token={first.next_page_token}"]
    second = json.loads((await asyncio.to_thread(run, *WHERENEXT, *arguments)).stdout)
    assert ids(first) == ["cake-shop"] and [p["placeId"] for p in second["places"]] == ["cafe"]
