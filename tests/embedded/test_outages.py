"""Disks that fill, and state that cannot be read."""

import asyncio
import itertools
import resource
import signal
from contextlib import aclosing

import pytest

from tests.support.api import connected, eventually
from tests.support.builders import LATER_WINDOW, check_in
from tests.support.services import is_ready
from wherenext.domain.kinds import CHECK_INS
from wherenext.domain.window import user_hash
from wherenext.errors import Unavailable
from wherenext.process.lifecycle import when_available
from wherenext.process.supervisor import WHERENEXT, Processes, free_ports
from wherenext.settings import Settings
from wherenext.storage.store import Write
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.v1.recommender_pb2 import SOURCE_FALLBACK, SOURCE_MODEL, RecommendRequest


async def test_an_unreadable_window_costs_only_its_user_the_model(served):
    keys = [CHECK_INS.window_key(user_hash(user)) for user in ("user-1", "user-2")]
    async with aclosing(SqliteStore(served.settings.store_file)) as state:
        await state.compare_and_set(
            list(map(Write, keys, await state.read(keys), (LATER_WINDOW, b"\xff")))
        )
    requests = [RecommendRequest(user_id=f"user-{n}") for n in (1, 2, 3)]
    batch = await served.call("BatchRecommend", requests=requests)
    assert [each.source for each in batch.responses] == [SOURCE_FALLBACK] * 2 + [SOURCE_MODEL]


@pytest.mark.slow
async def test_embedded_mode_keeps_what_it_acknowledged_through_a_full_disk_and_a_kill(tmp_path):
    http, grpc = free_ports(2)
    settings, acknowledged = Settings(home=tmp_path, http_port=http, grpc_port=grpc), []
    (tmp_path / "archive").mkdir()  # so that `demo` generates no city
    users = (f"user-{n}" for n in itertools.count())

    async def publish_until_refused():
        with pytest.raises(Unavailable) as refusal:
            for user in users:
                await api.call(
                    "Publish", check_ins=[check_in(user, "p" * 100, n) for n in range(50)]
                )
                acknowledged.append(user)
        return str(refusal.value)

    async def start_serving():
        processes.start("demo", [*WHERENEXT, "demo"], settings.environment())
        await processes.wait_for_port("demo", http)
        await eventually(lambda: is_ready(api))

    with Processes(tmp_path / "logs") as processes:
        async with connected(settings) as api:
            await start_serving()
            # Writes past this size fail, as they do on a full disk.
            resource.prlimit(processes.pid("demo"), resource.RLIMIT_FSIZE, (500_000, -1))
            assert "is the disk full" in await publish_until_refused()
            assert (await api.recommend("user-0")).source == SOURCE_FALLBACK
            resource.prlimit(processes.pid("demo"), resource.RLIMIT_FSIZE, (-1, -1))
            before, writers = (
                len(acknowledged),
                asyncio.gather(*(publish_until_refused() for _ in range(4))),
            )
            await eventually(lambda: asyncio.sleep(0, len(acknowledged) > before + 50))
            processes.stop("demo", signal.SIGKILL)
            await writers
            await start_serving()
            for user in acknowledged:
                window = await when_available(lambda user=user: api.call("GetUser", user_id=user))
                assert len(window.check_ins) == 50
