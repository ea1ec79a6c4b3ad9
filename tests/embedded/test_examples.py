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
