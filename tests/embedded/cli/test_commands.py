"""The commands as a user runs them, as real processes."""

import json
import os
import shlex
import shutil
import time

import psutil
import pytest
from google.protobuf.json_format import ParseDict

from tests.support.builders import NOW
from tests.support.programs import is_alive, run, serving, top_places
from wherenext.client import Client
from wherenext.datasets.synthetic import write_city
from wherenext.process.supervisor import WHERENEXT, free_ports
from wherenext.v1.resources_pb2 import CheckIn

pytestmark = pytest.mark.slow


def test_demo_trains_in_another_process_and_then_serves_its_models(first_demo):
    assert "generated city" in first_demo.greeting
    assert "-caran-" in first_demo.greeting and "-hca-rnn-" in first_demo.greeting
    assert not any("libtorch" in path for path in first_demo.libraries)
    assert first_demo.home.stat().st_mode & 0o077 == 0


def test_demos_printed_commands_work(tmp_path, first_demo):
    shutil.copytree(first_demo.folder, tmp_path, dirs_exist_ok=True)
    with serving(*WHERENEXT, "demo", cwd=tmp_path) as (process, address, greeting):
        ask, check_in = (line for line in greeting.splitlines() if line.startswith("  curl"))
        before = json.loads(run("sh", "-c", ask).stdout)
        assert before["source"] == "SOURCE_MODEL"
        assert json.loads(run("sh", "-c", check_in).stdout)["rejected"] == []
        [sent] = json.loads(shlex.split(check_in)[-1])["check_ins"]
        with Client(address) as client:
            deadline, expected = time.monotonic() + 30, ParseDict(sent, CheckIn())
            while client.get_user(sent["user_id"]).check_ins[-1] != expected:
                assert time.monotonic() < deadline, "the check-in never arrived"
        # Distances are from the last check-in, and nothing else would change them.
        everything = '"limit": 100, "include_current_place": true, "include_closed": true'
        after = json.loads(run("sh", "-c", ask.replace('"limit": 5', everything)).stdout)
        [visited] = (each for each in after["places"] if each["placeId"] == sent["place_id"])
        assert visited["distanceMeters"] == 0 < max(e["distanceMeters"] for e in before["places"])

        rival = run(
            *WHERENEXT,
            "demo",
            *(f"--{n}-port={p}" for n, p in zip(("http", "grpc"), free_ports(2), strict=True)),
            cwd=tmp_path,
            check=False,
        )
        assert "another wherenext" in rival.stderr
    assert process.returncode == 0
    home = tmp_path / ".wherenext" / "demo-city"
    listed = json.loads(run(*WHERENEXT, "models", "--home", home, "--json").stdout)
    assert before["modelVersion"] in [bundle["version"] for bundle in listed if bundle["live"]]
    assert len(listed) == 2, "a home that has its models is not trained again"


def test_serve_starts_empty_and_archives_what_it_is_given(tmp_path, city_folder):
    hourly = os.environ | {"WHERENEXT_ARCHIVE_EVERY_HOURS": "0.0003"}
    with serving(*WHERENEXT, "serve", cwd=tmp_path, env=hourly) as (process, address, greeting):
        assert "trainer metrics" in greeting and top_places(address)["places"] == []
        run(*WHERENEXT, "load", "--data", city_folder, "--address", address)
        for _ in range(60):
            held = json.loads(run(*WHERENEXT, "export", "user-1", cwd=tmp_path).stdout)
            if held["archive"]["check_ins"] and held["windows"]["queries"]["events"]:
                break
        assert held["archive"]["check_ins"][-1] == held["windows"]["check_ins"]["events"][-1]
        assert "Coffee" in run(*WHERENEXT, "suggest", "user-1", "coff", "--address", address).stdout
        children = psutil.Process(process.pid).children(recursive=True)
    assert process.returncode == 0 and not any(map(is_alive, children))


def test_serve_puts_no_unchecked_model_live_on_a_few_hundred_events(tmp_path):
    write_city(tmp_path / "town", end=NOW, users=5, days=20)
    with serving(*WHERENEXT, "serve", "--data", "town", cwd=tmp_path) as (_, address, _):
        answer = top_places(address)
    assert answer["source"] == "SOURCE_FALLBACK" and "check-ins" in answer["places"][0]["reason"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "--data", "absent"], "absent is not a folder"),
        (["demo", "--http-port", "70000"], "HTTP_PORT"),
        (["recommend", "ada", "--location", "here"], "--location"),
    ],
)
def test_a_mistake_gets_a_message_not_a_traceback(tmp_path, arguments, message):
    ports = dict(
        zip(("WHERENEXT_HTTP_PORT", "WHERENEXT_GRPC_PORT"), map(str, free_ports(2)), strict=True)
    )
    done = run(*WHERENEXT, *arguments, check=False, cwd=tmp_path, env=os.environ | ports)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
