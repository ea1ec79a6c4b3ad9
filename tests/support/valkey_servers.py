"""Valkey servers that a test may restart, move, freeze and fail over."""

import asyncio
import os
import signal
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import pairwise

from valkey import Valkey

from tests.support.api import eventually
from wherenext.domain.codec import new_stored
from wherenext.local.downloads import Programs
from wherenext.process.supervisor import free_ports, is_listening
from wherenext.settings import Settings
from wherenext.storage.store import Write
from wherenext.v1.state_pb2 import StoredCheckpoint


class ValkeyServer:
    def __init__(self, processes, home, is_cluster=False, **options):
        self._processes, self._is_cluster = processes, is_cluster
        self.port, self.bus_port = free_ports(2)
        self._name = str(self.port)
        (folder := home / self._name).mkdir()
        self._options = {"bind": "127.0.0.1", "dir": folder, "save": ""}
        self._options |= {"cluster_enabled": "yes" if is_cluster else "no"}
        self._options |= {"repl_diskless_sync_delay": 0, "cluster_node_timeout": 2000} | options
        self.start()

    def start(self):
        options = self._options | {"port": self.port, "cluster_port": self.bus_port}
        flags = [part for k, v in options.items() for part in (f"--{k.replace('_', '-')}", str(v))]
        self._processes.start(self._name, [Programs(Settings().cache).valkey(), *flags])
        while not is_listening(self.port):
            self._processes.require_running(self._name)
            time.sleep(0.01)

    def kill(self):
        """It starts again from its last SAVE."""
        self._processes.stop(self._name, signal.SIGKILL)

    def frozen(self):
        return frozen(self._processes.pid(self._name))

    def do(self, *command):
        with Valkey("127.0.0.1", self.port) as client:
            return client.execute_command(*command)

    async def reports(self, command, field, value):
        """Waits until it does."""
        await eventually(lambda: asyncio.sleep(0, self.do(command).get(field) == value))

    async def follow(self, primary):
        if self._is_cluster:
            self.do("CLUSTER MEET", "127.0.0.1", primary.port, primary.bus_port)
            await self.reports("CLUSTER INFO", "cluster_slots_assigned", "16384")
            self.do("CLUSTER REPLICATE", primary.do("CLUSTER MYID"))
        else:
            self.do("REPLICAOF", "127.0.0.1", primary.port)
        await self.reports("INFO", "master_link_status", "up")

    def settings(self, user=""):
        url = f"valkey://{user}127.0.0.1:{self.port}"
        return Settings(valkey_url=url, valkey_cluster=self._is_cluster)


async def form_cluster(nodes):
    bounds = [16384 * number // len(nodes) for number in range(len(nodes) + 1)]
    for number, (node, (first, end)) in enumerate(zip(nodes, pairwise(bounds), strict=True)):
        node.do("CLUSTER ADDSLOTSRANGE", first, end - 1)
        node.do("CLUSTER SET-CONFIG-EPOCH", number + 1)
    await introduce(nodes)


async def introduce(nodes):
    for node in nodes[1:]:
        node.do("CLUSTER MEET", "127.0.0.1", nodes[0].port, nodes[0].bus_port)
    for node in nodes:
        await node.reports("CLUSTER INFO", "cluster_state", "ok")


async def mark_rebuilt(store):
    """As a feature worker does at the end of a rebuild."""
    writes = [
        Write(key, value, new_stored(StoredCheckpoint, run_id=run_id).SerializeToString())
        for key, value, run_id in await store.checkpoints()
    ]
    assert all(await store.compare_and_set(writes))


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Endpoint:
    """A managed service's fixed address. When `target` changes, open connections stay put."""

    def __init__(self, target):
        self.target, [self.port] = target, free_ports(1)
        self.settings = Settings(valkey_url=f"valkey://127.0.0.1:{self.port}")
        self._writers = []

    @asynccontextmanager
    async def open(self):
        async with await asyncio.start_server(self._forward, "127.0.0.1", self.port):
            try:
                yield self
            finally:
                for writer in self._writers:
                    writer.transport.abort()

    async def _forward(self, reader, writer):
        self._writers.append(writer)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target.port)
        self._writers.append(far_writer)
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()
