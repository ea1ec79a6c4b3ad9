import asyncio

import pytest

from wherenext.errors import Exhausted
from wherenext.scoring.batcher import Batcher
from wherenext.v1.recommender_pb2 import RecommendResponse


async def test_concurrent_requests_share_a_run_and_a_lone_one_runs_at_once():
    batches = []

    async def answer(requests):
        batches.append(list(requests))
        return [RecommendResponse(error=str(1 / (number - 5))) for number in requests]

    batcher = Batcher("recommend", answer)
    lone = batcher.submit(1)
    for _ in range(10):  # turns of the loop, with no timer among them
        await asyncio.sleep(0)
    assert lone.result().error == "-0.25"
    futures = [batcher.submit(number) for number in (3, 2, 4)]
    futures.pop(1).cancel()
    assert [each.error for each in await asyncio.gather(*futures)] == ["-0.5", "-1.0"]
    assert batches == [[1], [3, 4]]
    culprit, neighbour = await asyncio.gather(*map(batcher.submit, (5, 6)), return_exceptions=True)
    assert isinstance(culprit, ZeroDivisionError) and neighbour.error == "1.0"


async def test_a_queue_that_is_too_long_refuses_at_once_and_then_serves_again():
    async def answer(requests):
        return [RecommendResponse()] * len(requests)

    batcher, futures = Batcher("recommend", answer), []
    with pytest.raises(Exhausted, match="overloaded"):
        for number in range(1000):
            futures.append(batcher.submit(number))
    assert len(await asyncio.gather(*futures)) > 200 and await batcher.submit(0) is not None
