"""One Kafka node and one Valkey, on loopback, with their data in the home."""

import asyncio
import json
import secrets
from collections.abc import Mapping

from pydantic import SecretStr

from wherenext.common.console import say
from wherenext.local.downloads import Programs
from wherenext.process.supervisor import Processes, free_ports
from wherenext.settings import Settings
from wherenext.storage.log.topics import create_topics

_CLUSTER_ID = "d2hlcmVuZXh0LWxvY2FsLQ"  # any 16 bytes; topics' own ids tell two logs apart


class Servers:
    def __init__(self, settings: Settings, processes: Processes) -> None:
        self._home, self._processes = settings.home.resolve(), processes
        self._programs = Programs(settings.cache)
        self._kafka_port, self._controller_port, self._valkey_port = free_ports(3)
        self._password = secrets.token_hex(16)
        self.settings = settings.model_copy(
            update={
                "backend": "stack",
                "kafka_servers": f"127.0.0.1:{self._kafka_port}",
                "valkey_url": SecretStr(
                    f"valkey://:{self._password}@127.0.0.1:{self._valkey_port}"
                ),
            }
        )

    async def start(self) -> None:
        await self.start_valkey()
        await self.start_kafka()
        await asyncio.to_thread(create_topics, self.settings)

    async def start_valkey(self, more_config: str = "") -> None:
        program = await asyncio.to_thread(self._programs.valkey)
        folder = self._home / "valkey"
        folder.mkdir(mode=0o700, exist_ok=True)
        config = folder / "valkey.conf"  # a file, because anyone can read a command line
        config.write_text(
            f'bind 127.0.0.1\nrequirepass {self._password}\nappendonly yes\nsave ""\n' + more_config
        )
        command = [
            str(program),
            str(config),
            "--dir",
            str(folder),
            "--port",
            str(self._valkey_port),
        ]
        self._processes.start("valkey", command)
        await self._processes.wait_for_port("valkey", self._valkey_port)

    async def start_kafka(
        self, more_properties: Mapping[str, object] | None = None, more_listeners: str = ""
    ) -> None:
        jars = await asyncio.to_thread(self._programs.kafka_jars)
        program = await asyncio.to_thread(self._programs.java)
        say("Starting Kafka")
        folder = self._home / "kafka"
        folder.mkdir(mode=0o700, exist_ok=True)
        controller = f"127.0.0.1:{self._controller_port}"
        listeners = f"PLAINTEXT://{self.settings.kafka_servers} CONTROLLER://{controller}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{listeners} {more_listeners}".split()),
            "log.dirs": json.dumps(str(folder / "data"))[1:-1],  # Java's escapes are JSON's
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            # With no replica, only a sync before each answer keeps events through a power cut.
            "log.flush.interval.messages": 1,
            "group.initial.rebalance.delay.ms": 0,
            **(more_properties or {}),
        }
        config = folder / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        java = [
            *(str(program), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
            *("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", str(jars / "*")),
        ]
        if not (folder / "data" / "meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", str(config)]
            self._processes.start("kafka", java + tool)
            await self._processes.finish("kafka")
        self._processes.start("kafka", [*java, "kafka.Kafka", str(config)])
        await self._processes.wait_for_port("kafka", self._kafka_port)
