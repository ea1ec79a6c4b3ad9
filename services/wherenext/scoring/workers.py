"""Runs a scoring process on each core, all on one port, and speaks for them to Prometheus."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from wherenext.process.lifecycle import running
from wherenext.process.probes import probe_server
from wherenext.process.supervisor import WHERENEXT, Processes, free_ports, require_free_port
from wherenext.settings import Settings
from wherenext.transport.access.admission import require_authentication


async def supervise(settings: Settings, count: int) -> None:
    """Ends when a worker does, so that whatever restarts the service starts them all afresh."""
    require_authentication(settings)
    require_free_port(settings.host, settings.scoring_port, "WHERENEXT_SCORING_PORT")
    ports, registry, is_ready = free_ports(count), CollectorRegistry(), False
    registry.register(_WorkersMetrics(ports))
    with TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        for number, port in enumerate(ports):
            own = settings.model_copy(update={"worker": number, "metrics_port": port})
            processes.start(
                f"worker {number}", [*WHERENEXT, "run", "scoring"], own.environment(), False
            )
        try:
            async with (
                probe_server(settings, lambda: is_ready, registry),
                running(processes.watch()),
            ):
                while True:
                    pages = [await asyncio.to_thread(_page, port, "readyz") for port in ports]
                    is_ready = all(pages)
                    await asyncio.sleep(2 if is_ready else 0.2)
        finally:
            processes.terminate_all()


class _WorkersMetrics(Collector):
    """Each worker's series, with a `worker` label: sums are right, and so is every gauge."""

    def __init__(self, ports: list[int]) -> None:
        self._ports = ports

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for number, port in enumerate(self._ports):
            for family in text_string_to_metric_families(_page(port, "metrics")):
                for sample in family.samples:
                    sample.labels["worker"] = str(number)
                if merged.setdefault(family.name, family) is not family:
                    merged[family.name].samples += family.samples
        return iter(merged.values())


def _page(port: int, name: str) -> str:
    url = f"http://127.0.0.1:{port}/{name}"
    with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=2) as reply:
        return str(reply.read().decode())
    return ""
