import asyncio

import pytest

from tests.support.builders import SERVICE_KEY, WITH_SECRET, token_of
from wherenext.errors import Exhausted, TooLarge, WherenextError
from wherenext.settings import Settings
from wherenext.transport.access.admission import (
    MAX_CALLS_AT_ONCE,
    MAX_CALLS_PER_USER,
    AdmissionControl,
)
from wherenext.transport.api import METHODS
from wherenext.v1.recommender_pb2 import BatchRecommendRequest, RecommendRequest


def reading(request, size=0):
    return lambda: asyncio.sleep(0, bytes(size)), lambda _: asyncio.sleep(0, request)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.test"])
def test_a_listener_beyond_loopback_needs_authentication(host):
    with pytest.raises(WherenextError, match="WHERENEXT_SERVICE_KEYS"):
        AdmissionControl(Settings(host=host), {})
    assert not AdmissionControl(Settings(host=host, service_keys=SERVICE_KEY), {}).is_open


async def test_calls_past_the_limits_are_refused_at_once_and_failures_say_nothing(caplog):
    release, ada = asyncio.Event(), token_of("ada")

    async def slow(request):
        await release.wait()
        return 1 / request.limit

    async def call(limit, token=SERVICE_KEY):
        request = RecommendRequest(user_id="ada", limit=limit)
        return await admission.call(METHODS["Recommend"], f"Bearer {token}", 0, *reading(request))

    admission, admitted = AdmissionControl(Settings(**WITH_SECRET), {"Recommend": slow}), []
    for token, most, message in (
        (ada, MAX_CALLS_PER_USER, "under way"),
        (SERVICE_KEY, MAX_CALLS_AT_ONCE, "overloaded"),
    ):
        admitted += [asyncio.create_task(call(1, token)) for _ in range(most - len(admitted))]
        await asyncio.sleep(0)
        with pytest.raises(Exhausted, match=message):
            await call(1, token)
    release.set()
    assert set(await asyncio.gather(*admitted)) == {1} and await call(2, ada) == 0.5
    with pytest.raises(WherenextError, match=r"^internal error"):
        await call(0)
    assert "Recommend failed" in caplog.text


async def test_batches_have_a_limit_of_their_own_which_leaves_room_for_single_calls():
    release = asyncio.Event()

    def call(name, request):
        return admission.call(METHODS[name], "", 0, *reading(request))

    handlers = {
        "BatchRecommend": lambda _: release.wait(),
        "Recommend": lambda _: asyncio.sleep(0, 1),
    }
    admission = AdmissionControl(Settings(), handlers, {"BatchRecommend": 20})
    batch = BatchRecommendRequest(requests=[RecommendRequest()] * 10)
    under_way = [asyncio.create_task(call("BatchRecommend", batch)) for _ in range(2)]
    await asyncio.sleep(0)
    with pytest.raises(Exhausted, match="overloaded"):
        await call("BatchRecommend", batch)
    assert await call("Recommend", RecommendRequest()) == 1
    under_way.pop().cancel()  # which must give back what it held
    under_way.append(asyncio.create_task(call("BatchRecommend", batch)))
    await asyncio.sleep(0.01)
    release.set()
    assert await asyncio.gather(*under_way) == [True, True]


async def test_a_large_body_is_refused_or_counts_against_the_rate_whatever_size_it_claims():
    def call(name, size):
        request = METHODS[name].request_type(user_id="ada")
        return admission.call(
            METHODS[name], f"Bearer {token_of('ada')}", 0, *reading(request, size)
        )

    handlers = dict.fromkeys(["Recommend", "Suggest"], lambda _: asyncio.sleep(0, "answer"))
    admission = AdmissionControl(Settings(user_rate=0.5, **WITH_SECRET), handlers)
    with pytest.raises(TooLarge):
        await call("Suggest", 2**20)
    assert await call("Recommend", 2**20) == "answer"
    with pytest.raises(Exhausted, match="slow down"):
        await call("Suggest", 0)
