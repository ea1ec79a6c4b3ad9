import asyncio
import os
import sys

import pytest

from tests.support.api import running_embedded
from tests.support.builders import SERVICE_KEY
from tests.support.programs import ROOT, fetched, run


@pytest.mark.slow
async def test_the_examples_run(tmp_path):
    grpcurl = await asyncio.to_thread(fetched, "grpcurl")
    async with running_embedded(tmp_path, service_keys=SERVICE_KEY) as api:
        environment = os.environ | {
            "PATH": f"{grpcurl.parent}:{os.environ['PATH']}",
            "HTTP": f"http://127.0.0.1:{api.settings.http_port}",
            "GRPC": f"127.0.0.1:{api.settings.grpc_port}",
            "TOKEN": SERVICE_KEY,
        }
        for command, expected in (
            ([ROOT / "examples" / "curl.sh"], "You have been here before"),
            ([ROOT / "examples" / "grpcurl.sh"], "bakery"),
            (
                [sys.executable, ROOT / "examples" / "offline_queue.py"],
                "0 events are still waiting",
            ),
        ):
            assert expected in (await asyncio.to_thread(run, *command, env=environment)).stdout
        await api.settle()
        assert len((await api.call("GetUser", user_id="ada")).check_ins) == 4


async def test_the_example_builds_each_screen(tmp_path, city):
    async with running_embedded(tmp_path, dataset=city) as api:
        environment = os.environ | {"GRPC": f"127.0.0.1:{api.settings.grpc_port}"}
        command = sys.executable, ROOT / "examples" / "screens.py"
        printed = (await asyncio.to_thread(run, *command, env=environment)).stdout
        user = await api.call("GetUser", user_id="user-1")
    screens = {
        title: [entry[:34].strip() for entry in entries]
        for title, *entries in map(str.splitlines, printed.strip().split("\n\n"))
    }
    assert len(screens) == 12 and sum(not entries for entries in screens.values()) == 1
    assert [len(screens[f"Page {number}"]) for number in (1, 2, 3)] == [3, 3, 3]
    assert len(screens["Your usual"]) == len(screens["New for you, after that"]) == 4
    assert screens["New for you"][1] not in screens["New for you, after that"]
    assert not user.saved_place_ids and not user.dismissed_place_ids
    assert user.interactions[-1].kind == "view" and user.interactions[-1].list_id
