"""Kafka, Valkey, two gateways, two feature workers and two scoring replicas, to be broken."""

import asyncio
import re
import signal
from contextlib import asynccontextmanager, suppress

import aiohttp

from tests.support.api import eventually
from wherenext.local.servers import Servers
from wherenext.process.supervisor import WHERENEXT, Processes, free_ports
from wherenext.settings import Settings
from wherenext.storage.log.kafka import KafkaLog
from wherenext.transport.grpc_client import open_channel


class System:
    def __init__(self, servers, processes):
        self.servers, self.processes, self.settings = servers, processes, servers.settings
        self.log = KafkaLog(self.settings)
        names = [f"{service}-{n}" for service in ("gateway", "scoring") for n in (1, 2)]
        self.ports = dict(zip(names, free_ports(4), strict=True))
        self.metrics_ports = {}

    def address(self, service):
        """Both replicas, as a headless Service's name would give them."""
        return "ipv4:" + ",".join(f"127.0.0.1:{self.ports[f'{service}-{n}']}" for n in (1, 2))

    async def start(self, *names):
        for name in names:
            http, self.metrics_ports[name] = free_ports(2)
            port = self.ports.get(name, http)
            own = {"grpc_port": port, "scoring_port": port, "http_port": http}
            own |= {
                "scoring_address": self.address("scoring"),
                "metrics_port": self.metrics_ports[name],
            }
            command = [*WHERENEXT, "run", name.partition("-")[0]]
            self.processes.start(name, command, self.settings.model_copy(update=own).environment())
        for name in names:
            await eventually(lambda name=name: self._page(name, "readyz"), 90)

    async def stop(self, name, how):
        await asyncio.to_thread(self.processes.stop, name, how)
        self.metrics_ports.pop(name, None)

    async def metric(self, name, series):
        """Summed over the series that start so."""
        page = await self._page(name, "metrics") or ""
        return sum(map(float, re.findall(rf"(?m)^{re.escape(series)}\S* (\S+)$", page)))

    async def _page(self, name, path):
        self.processes.require_running(name)
        with suppress(aiohttp.ClientError):
            async with aiohttp.request(
                "GET", f"http://127.0.0.1:{self.metrics_ports[name]}/{path}"
            ) as reply:
                return reply.ok and await reply.text()


@asynccontextmanager
async def running_system(home, **options):
    """Yields it, and a channel to its gateways."""
    with Processes(home / "logs") as processes:
        servers = Servers(Settings(home=home, scoring_workers=1, **options), processes)
        await servers.start()
        system = System(servers, processes)
        await system.start("features-1", "features-2", *system.ports)
        try:
            async with open_channel(system.address("gateway")) as channel:
                yield system, channel
        finally:
            await system.log.aclose()
            for name in system.metrics_ports:  # or each would wait for a Kafka that stopped first
                processes.stop(name, signal.SIGKILL)
