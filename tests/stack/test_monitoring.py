"""The alerts and the dashboard, against a real Prometheus that scrapes a real `wherenext up`."""

import asyncio
import json
import os
import re
import shutil
import time
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from tests.support.api import eventually
from tests.support.programs import ROOT, fetched, installed, run, serving
from wherenext.client import Client
from wherenext.process.supervisor import WHERENEXT, Processes, free_ports
from wherenext.registry.deployment import CONTROL, Decision
from wherenext.registry.model_store import ModelStore

FOLDER = ROOT / "deploy" / "prometheus"
[RULES] = (
    group["rules"] for group in yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
)
PANELS = json.loads((ROOT / "deploy/grafana/wherenext.json").read_text())["panels"]
EXPRESSIONS = [rule["expr"] for rule in RULES] + [
    target["expr"].replace("$__rate_interval", "1m")
    for panel in PANELS
    for target in panel["targets"]
]


def test_each_alert_has_a_remedy_and_passes_its_unit_tests():
    unit_tests = (FOLDER / "alerts_test.yml").read_text()
    for rule in RULES:
        assert rule["annotations"]["remedy"] and unit_tests.count(f'"{rule["alert"]}"') == 2
    run(installed("promtool"), "test", "rules", "alerts_test.yml", cwd=FOLDER)


async def test_prometheus_loads_the_scrape_configuration(tmp_path):
    program, [port] = await asyncio.to_thread(fetched, "prometheus"), free_ports(1)
    options = [f"--config.file={FOLDER}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    options.append(f"--web.listen-address=127.0.0.1:{port}")
    with Processes(tmp_path) as processes:
        processes.start("prometheus", [program, *options], {"KUBERNETES_SERVICE_HOST": ""})
        await processes.wait_for_port("prometheus", port)
        log = tmp_path / "prometheus.log"
        assert await eventually(lambda: asyncio.sleep(0, "Completed loading" in log.read_text()))


@pytest.mark.stack
def test_every_expression_runs_and_finds_the_series_that_it_reads(
    tmp_path, city_folder, trained_models
):
    def query(expression):
        with urlopen(f"{url}/api/v1/query?{urlencode({'query': expression})}") as reply:
            return json.load(reply)["data"]["result"]

    def total(series):
        return sum(float(each["value"][1]) for each in query(series))

    shutil.copytree(trained_models, tmp_path / "models")
    trial = Decision(action="tried", version=CONTROL, share=0.5)
    ModelStore(tmp_path / "models").record("recommend", trial)
    settings = {"SERVED_SAMPLE": "1", "ARCHIVE_EVERY_HOURS": "0.0005", "GATE_LABELS": "999999"}
    settings |= {
        "WEATHER_PROVIDER": "file",
        "WEATHER_FILE": str(next(city_folder.glob("weather*"))),
    }
    environment = os.environ | {f"WHERENEXT_{name}": value for name, value in settings.items()}
    up = *WHERENEXT, "up", "--prometheus", "--home", tmp_path, "--data", city_folder
    selectors = {
        s
        for e in EXPRESSIONS
        for s in re.findall(r"\b(?:up\b|wherenext_\w+|process_\w+)(?:{.*?})?", e)
    }
    with serving(*up, env=environment | {"WHERENEXT_SCORING_WORKERS": "2"}) as (
        _,
        address,
        greeting,
    ):
        url, deadline = re.search(r"Prometheus +(\S+)", greeting)[1], time.monotonic() + 90
        asked = 'wherenext_requests_total{method="Recommend",code="OK",service="%s"}'
        with Client(address) as client:
            for number in range(64, 0, -1):
                answer = client.recommend(f"user-{number}")
            client.check_in("user-1", answer.places[0].place_id)
        while (missing := [s for s in selectors if not query(s)]) or not (
            total(asked % "gateway") == 64 and total(asked % "scoring") == 65  # and the greeting's
        ):
            assert time.monotonic() < deadline, missing
            time.sleep(1)

        assert len(selectors) > 25 and all(query(e) is not None for e in EXPRESSIONS)
        assert len(query(asked % "scoring" + " > 0")) == 2  # both workers
        providers = {each["metric"]["provider"] for each in query("wherenext_model_info")}
        assert providers == {"CPUExecutionProvider"} and total("max(wherenext_lists_hit)") == 1
        assert "user-1" not in json.dumps(query('{job="wherenext"}'))
        with urlopen(f"{url}/api/v1/rules") as reply:
            assert len(json.load(reply)["data"]["groups"][0]["rules"]) == len(RULES)
