"""The real stack for a benchmark: the server under test has one core, and all else the other."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import aiohttp
from google.protobuf.json_format import MessageToJson

from benchmarks import driver
from wherenext.common.console import print_table
from wherenext.process.supervisor import WHERENEXT, free_ports
from wherenext.transport.api import METHODS
from wherenext.transport.grpc_client import open_channel

SERVER_CORE, OTHER_CORE = sorted(os.sched_getaffinity(0))[:2]
_HTTP_CHECKS = {
    "Recommend": lambda reply: len(reply["places"]) == 10,
    "Suggest": lambda reply: reply["suggestions"],
    "Publish": lambda reply: not reply["rejected"],
}


class Rig:
    def __init__(self, settings, processes, data, dataset, seconds):
        self.settings, self.processes = settings, processes
        self.data, self.dataset, self.seconds = data, dataset, seconds
        self._rows, self.shows_first_pass = [], False

    def on_new_ports(self, **changes):
        http, grpc, scoring = free_ports(3)
        ports = {"http_port": http, "grpc_port": grpc, "scoring_port": scoring}
        return self.settings.model_copy(
            update=ports | {"scoring_address": f"127.0.0.1:{scoring}"} | changes
        )

    @asynccontextmanager
    async def running(self, name, command, settings, cores=(SERVER_CORE,), probe=None):
        """Yields its metrics port, once `probe` or else its /readyz answers."""
        [port] = free_ports(1)
        os.sched_setaffinity(0, cores)  # children inherit it
        own = settings.model_copy(update={"metrics_port": port})
        self.processes.start(name, command, own.environment() | {"OPENBLAS_NUM_THREADS": "1"})
        os.sched_setaffinity(0, [OTHER_CORE])
        try:
            while not await _answers(probe or f"http://127.0.0.1:{port}/readyz"):
                self.processes.require_running(name)
                await asyncio.sleep(0.05)
            yield port
        finally:
            self.processes.stop(name)

    def service(self, name, settings=None, cores=(SERVER_CORE,)):
        return self.running(name, [*WHERENEXT, "run", name], settings or self.settings, cores)

    async def measure(self, name, call, requests, check, servers, answers_per_call=1):
        pids = {server: self.processes.pid(server) for server in servers}
        callers = driver.CALLERS if answers_per_call == 1 else 2
        if self.shows_first_pass:
            rate = await driver.first_pass_rate(call, requests, check, callers)
            name += f" (first pass {rate:,.0f}/s)"
        top = await driver.top_rate(
            call, requests, check, pids, self.seconds, callers, answers_per_call
        )
        latency = ("", "")
        if answers_per_call == 1:
            quantiles = await driver.latency_ms(call, requests, check, top.rate / 2, self.seconds)
            latency = [f"{ms:.1f}" for ms in quantiles]
        cpu = ", ".join(f"{server} {us:.0f}" for server, us in top.cpu_us.items())
        self._rows.append((name, f"{top.rate:,.0f}", cpu, *latency))

    async def empty_call(self):
        [port] = free_ports(1)
        os.sched_setaffinity(0, [SERVER_CORE])
        self.processes.start(
            "empty", [sys.executable, "-m", "benchmarks.peers.empty_server", str(port)]
        )
        os.sched_setaffinity(0, [OTHER_CORE])
        await self.processes.wait_for_port("empty", port)
        async with open_channel(f"127.0.0.1:{port}") as channel:
            call = channel.unary_unary("/Empty/Call")
            await self.measure("An empty grpcio call", call, [b""], len, ["empty"])
        self.processes.stop("empty")

    async def over_grpc(self, name, workload, port, servers, connections=1):
        method, requests, check, answers = workload
        path = METHODS[method].grpc_path
        channels = [open_channel(f"127.0.0.1:{port}") for _ in range(connections)]
        calls = [
            c.unary_unary(path, None, METHODS[method].response_type.FromString) for c in channels
        ]
        sends = [(calls[n % connections], r.SerializeToString()) for n, r in enumerate(requests)]
        await self.measure(name, lambda send: send[0](send[1]), sends, check, servers, answers)
        for channel in channels:
            await channel.close()

    async def over_http(self, name, workload, port, servers):
        path, is_real = METHODS[workload.method].http_path, _HTTP_CHECKS[workload.method]
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:

            async def post(body):
                async with session.post(path, data=body, raise_for_status=True) as response:
                    return await response.json()

            def check(reply):
                assert is_real(reply), reply

            bodies = [MessageToJson(request).encode() for request in workload.requests]
            await self.measure(f"HTTP {name}", post, bodies, check, servers)

    def report(self, title):
        header = ("Work", "Answers/s", "CPU µs an answer", "p50 ms", "p99 ms")
        print_table(
            header, self._rows, f"{title} ({self.dataset.name}; latency at half the top rate)"
        )
        self._rows.clear()


async def _answers(url):
    try:
        async with aiohttp.request("GET", url) as reply:
            return reply.status == 200
    except aiohttp.ClientError:
        return False
