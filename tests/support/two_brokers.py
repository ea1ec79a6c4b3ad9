"""A Kafka cluster whose leaders can move, and which can be replaced at the same address."""

import asyncio
import secrets
import shutil
import signal
from contextlib import ExitStack

from kafka import TopicPartition
from kafka.protocol.admin import ElectionType

from tests.support.api import eventually
from tests.support.kafka_admin import admin_of
from wherenext.local.servers import Servers
from wherenext.process.supervisor import Processes, free_ports
from wherenext.settings import Settings
from wherenext.storage.log.topics import create_topics

_PROMPT = {
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 3000,
    "replica.fetch.backoff.ms": 50,
    "replica.fetch.wait.max.ms": 50,
    "auto.leader.rebalance.enable": "false",
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 100,
    "log.segment.delete.delay.ms": 0,
}


class TwoBrokers(ExitStack):
    """Broker 1 is also the controller, so only broker 2 can be lost."""

    def __init__(self, home):
        super().__init__()
        self.homes = {node: home / str(node) for node in (1, 2)}
        self._running = set()
        self._controller = f"127.0.0.1:{free_ports(1)[0]}"
        self._processes = {
            node: self.enter_context(Processes(folder / "logs"))
            for node, folder in self.homes.items()
        }
        self._servers = {
            node: Servers(Settings(home=folder), self._processes[node])
            for node, folder in self.homes.items()
        }

    def close(self):
        """Kills them, because a clean stop is slow."""
        for node in list(self._running):
            self.kill(node)
        super().close()

    async def run_only(self, *nodes):
        async def all_have_joined():
            return {
                b["broker_id"] for b in admin.describe_cluster()["brokers"] if not b["is_fenced"]
            } == set(nodes)

        for node in self._running - set(nodes):
            self.kill(node)
        await asyncio.gather(*map(self._start, set(nodes) - self._running))
        with admin_of(self._servers[1].settings) as admin:
            await eventually(all_have_joined)

    def kill(self, node):
        self._running.remove(node)
        self._processes[node].stop("kafka", signal.SIGKILL)

    async def replace_with_an_empty_cluster(self):
        self.kill(1)
        shutil.rmtree(self.homes[1] / "kafka")
        await self.run_only(1)

    def new_topics(self):
        """Returns their settings."""
        settings = self._servers[1].settings.model_copy(update={"prefix": secrets.token_hex(4)})
        create_topics(settings)
        return settings

    async def place(self, names, replicas):
        """Puts every partition of these topics on these brokers, with the first as its leader."""

        async def have_moved():
            topics = admin.describe_topics(names)
            if any(topic["error_code"] for topic in topics):  # this broker has yet to hear of it
                return False
            found = {
                TopicPartition(topic["name"], each["partition_index"]): each
                for topic in topics
                for each in topic["partitions"]
            }
            admin.alter_partition_reassignments(dict.fromkeys(found, replicas))
            admin.elect_leaders(ElectionType.PREFERRED, names, raise_errors=False)
            return all(
                each["leader_id"] == replicas[0] and set(each["isr_nodes"]) == set(replicas)
                for each in found.values()
            )

        with admin_of(self._servers[1].settings) as admin:
            await eventually(have_moved)

    async def _start(self, node):
        self._running.add(node)
        listeners = [f"PLAINTEXT://{self._servers[node].settings.kafka_servers}"]
        if node == 1:
            listeners.append(f"CONTROLLER://{self._controller}")
        await self._servers[node].start_kafka(
            {
                "node.id": node,
                "process.roles": "broker,controller" if node == 1 else "broker",
                "controller.quorum.voters": f"1@{self._controller}",
                "listeners": ",".join(listeners),
                **_PROMPT,
            }
        )
