"""The services as processes, on the shared Kafka and Valkey."""

from contextlib import asynccontextmanager

from tests.support.api import connected, eventually
from wherenext.process.supervisor import WHERENEXT, Processes, free_ports
from wherenext.storage.log.kafka import KafkaLog


@asynccontextmanager
async def services(settings, *names):
    http, grpc, scoring = free_ports(3)
    ports = {"http_port": http, "grpc_port": grpc, "scoring_port": scoring}
    settings = settings.model_copy(update=ports | {"scoring_address": f"127.0.0.1:{scoring}"})
    log = KafkaLog(settings)

    async def settle():
        await eventually(lambda: is_drained(log))

    with Processes(settings.home / "logs") as processes:
        for name in names:
            start(processes, settings, name)
        await processes.wait_for_port("gateway", http)
        async with connected(settings, settle) as api:
            yield api, processes, log
        await log.aclose()


def start(processes, settings, service, name=None):
    processes.start(name or service, [*WHERENEXT, "run", service], settings.environment())


async def is_drained(log):
    return await log.backlog() == 0


async def is_ready(api):
    async with api.http.get("/readyz") as reply:
        return reply.status == 200
