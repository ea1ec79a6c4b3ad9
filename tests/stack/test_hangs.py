"""Scoring processes that freeze, and a model store that never answers."""

import asyncio
import signal
import socket
import sys
from contextlib import aclosing, suppress

import aiohttp
import grpc
import psutil
import pytest

from tests.support.api import eventually
from tests.support.valkey_servers import ValkeyServer, frozen, mark_rebuilt
from wherenext.errors import Unavailable
from wherenext.gateway.proxy import ScoringProxy
from wherenext.process.supervisor import Processes, free_ports
from wherenext.settings import Settings
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.transport.access.admission import AdmissionControl
from wherenext.transport.grpc_client import BETWEEN_SERVICES, open_channel, remote_handler
from wherenext.transport.grpc_server import grpc_server
from wherenext.v1.events_pb2 import PublishRequest, PublishResponse
from wherenext.v1.recommender_pb2 import SOURCE_FALLBACK, RecommendRequest

pytestmark = pytest.mark.stack
REQUEST = RecommendRequest(user_id="ada")
IMPATIENT_SCORING = """
from wherenext.cli.main import main
from wherenext.process import lifecycle
from wherenext.scoring import service
service._FIRST_MODELS_SECONDS = lifecycle._THREAD_SECONDS = 0.5
main()
"""


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path / "logs") as started:
        yield started


@pytest.fixture
async def start_scoring(processes, tmp_path):
    base = ValkeyServer(processes, tmp_path).settings()
    async with aclosing(ValkeyStore(base)) as store:
        await mark_rebuilt(store)

    async def start(name, environment=None, **options):
        port, metrics, no_kafka = free_ports(3)
        options = {"scoring_port": port, "metrics_port": metrics, "home": tmp_path} | options
        options |= {"scoring_workers": 1, "served_sample": 0}
        settings = base.model_copy(update=options | {"kafka_servers": f"127.0.0.1:{no_kafka}"})
        command = [sys.executable, "-c", IMPATIENT_SCORING, "run", "scoring"]
        processes.start(name, command, settings.environment() | (environment or {}))
        await processes.wait_for_port(name, settings.scoring_port)
        return settings

    return start


async def metrics_of(settings):
    url = f"http://127.0.0.1:{settings.metrics_port}/metrics"
    async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(10)) as reply:
        return await reply.text()


async def test_calls_leave_a_frozen_replica_and_come_back_to_it(processes, start_scoring):
    async def answered_by(replica):
        series = 'wherenext_requests_total{code="OK",method="Recommend"} '
        return float((await metrics_of(replica)).partition(series)[2].split()[0])

    async def many_calls():
        return await asyncio.gather(*(recommend(REQUEST) for _ in range(64)))

    async def reaches(replica, before):
        with suppress(Unavailable):
            await many_calls()
        return await answered_by(replica) > before

    first, second = await asyncio.gather(start_scoring("first"), start_scoring("second"))
    address = f"ipv4:127.0.0.1:{first.scoring_port},127.0.0.1:{second.scoring_port}"
    async with (
        aclosing(ScoringProxy(Settings(scoring_address=address))) as proxy,
        open_channel(address) as channel,
    ):
        recommend, direct = proxy.handlers()["Recommend"], remote_handler(channel, "Recommend")
        await direct(REQUEST)
        await eventually(lambda: reaches(first, 64))
        before = await answered_by(second)
        with frozen(processes.pid("first")):  # a call that waited for it would pass its deadline
            await asyncio.gather(many_calls(), direct(REQUEST), direct(REQUEST))
        assert await answered_by(second) >= before + 66
        before = await answered_by(first)
        assert await eventually(lambda: reaches(first, before))


async def test_a_server_keeps_idle_connections_and_slow_calls():
    async def publish(_):
        await asyncio.sleep(5)  # by default, the third needless ping ends a connection
        return PublishResponse()

    settings, [port] = Settings(), free_ports(1)
    address = f"127.0.0.1:{port}"
    async with (
        grpc_server(settings, port, AdmissionControl(settings, {"Publish": publish}), lambda: True),
        open_channel(address, options=BETWEEN_SERVICES) as idle,
        open_channel(address, options=BETWEEN_SERVICES) as busy,
    ):
        await idle.channel_ready()
        change = asyncio.create_task(idle.wait_for_state_change(grpc.ChannelConnectivity.READY))
        assert await remote_handler(busy, "Publish")(PublishRequest()) == PublishResponse()
        assert change.cancel()  # it has not happened


async def test_a_model_store_that_hangs_holds_up_no_answer_scrape_or_stop(processes, start_scoring):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # the kernel accepts, and that is all
        environment = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        environment |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        environment |= {"AWS_EC2_METADATA_DISABLED": "true"}
        scoring = await start_scoring("scoring", environment, models_url="s3://bucket/models")
        for _ in range(40):  # more than a pool has threads
            assert "wherenext_store_usable 1.0" in await metrics_of(scoring)
        async with open_channel(f"127.0.0.1:{scoring.scoring_port}") as channel:
            answer = await remote_handler(channel, "Recommend")(REQUEST)
        assert answer.source == SOURCE_FALLBACK
        psutil.Process(processes.pid("scoring")).send_signal(signal.SIGTERM)
        await asyncio.wait_for(processes.finish("scoring"), 30)
