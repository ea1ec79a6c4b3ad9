"""A Prometheus on loopback, for `wherenext up`, with the alert rules that we ship."""

import asyncio
import json
from collections.abc import Mapping
from pathlib import Path

from wherenext.local.downloads import Programs
from wherenext.process.supervisor import Processes, free_ports
from wherenext.settings import Settings

ALERT_RULES = Path(__file__).with_name("alerts.yml")


async def start_prometheus(
    settings: Settings, processes: Processes, targets: Mapping[str, str]
) -> str:
    """`targets` are addresses, by service. Returns its URL."""
    program = await asyncio.to_thread(Programs(settings.cache).prometheus)
    folder, [port] = settings.home / "prometheus", free_ports(1)
    folder.mkdir(exist_ok=True)
    listed = [{"targets": [at], "labels": {"service": name}} for name, at in targets.items()]
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "10s"},
        "rule_files": [str(ALERT_RULES)],
        "scrape_configs": [{"job_name": "wherenext", "static_configs": listed}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config, indent=2))  # JSON is YAML
    options = {
        "config.file": folder / "prometheus.yml",
        "storage.tsdb.path": folder / "data",
        "web.listen-address": f"127.0.0.1:{port}",
    }
    processes.start("prometheus", [program, *(f"--{k}={v}" for k, v in options.items())])
    await processes.wait_for_port("prometheus", port)
    return f"http://127.0.0.1:{port}"
