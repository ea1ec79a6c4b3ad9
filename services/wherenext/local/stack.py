"""The whole stack on one machine. This process is the gateway; the rest are its children."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from wherenext.common.console import say
from wherenext.errors import Unavailable, WherenextError
from wherenext.gateway.map_page import DemoHints
from wherenext.gateway.service import gateway
from wherenext.local.launch import System, start_service
from wherenext.local.prometheus import start_prometheus
from wherenext.local.servers import Servers
from wherenext.process.lifecycle import running, when_available
from wherenext.process.supervisor import Processes, free_ports
from wherenext.settings import STACK_FILE, Settings
from wherenext.storage.log.kafka import KafkaLog
from wherenext.v1.recommender_pb2 import BatchRecommendRequest


@asynccontextmanager
async def stack(
    settings: Settings,
    processes: Processes,
    is_loaded: Callable[[], bool],
    hints: DemoHints,
    prometheus: bool = False,
) -> AsyncIterator[System]:
    if settings.log_file.exists():
        raise WherenextError(f"{settings.home} is the home of embedded mode: pass another --home")
    servers = Servers(settings, processes)
    await servers.start()
    reach = {
        name: value
        for name, value in servers.settings.environment().items()
        if name.endswith(("KAFKA_SERVERS", "VALKEY_URL"))
    }
    (stack_file := settings.home / STACK_FILE).touch(mode=0o600)
    stack_file.write_text("".join(f"{name}={value}\n" for name, value in reach.items()))
    port, metrics_port = free_ports(2)
    scoring = {"scoring_port": port, "scoring_address": f"127.0.0.1:{port}"}
    settings = servers.settings.model_copy(update=scoring)
    if prometheus:
        settings.metrics_port = metrics_port = settings.metrics_port or metrics_port
    settings.connect_tls, settings.connect_ca_file = False, None  # scoring is on loopback
    metrics = {name: start_service(processes, settings, name) for name in ("features", "scoring")}

    async with running(processes.watch()), gateway(settings, is_loaded, hints) as handlers:

        async def settle() -> None:
            log = KafkaLog(settings)
            try:
                say("Waiting for the feature service to catch up")
                while await when_available(log.backlog):
                    await asyncio.sleep(0.1)
            finally:
                await log.aclose()
            while True:
                with suppress(Unavailable):  # until scoring has read the catalogue
                    await handlers["BatchRecommend"](BatchRecommendRequest())
                    break
                await asyncio.sleep(0.2)
            await asyncio.sleep(1)  # scoring follows the catalogue within a second

        addresses = {"Scoring": settings.scoring_address, "Kafka": settings.kafka_servers}
        if prometheus:
            targets = metrics | {"gateway": settings.address(metrics_port)}
            addresses["Prometheus"] = await start_prometheus(settings, processes, targets)
        yield System(settings, handlers, settle, addresses, metrics)
