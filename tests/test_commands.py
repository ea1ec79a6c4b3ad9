"""The commands as a user runs them: real processes, from the checkout and from an install."""

import json
import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from tests.programs import ROOT, fetched, run, serving
from wherenext.process.supervisor import WHERENEXT, free_ports


def top_places(address, user="user-1"):
    return json.loads(run(*WHERENEXT, "recommend", user, "--address", address, "--json").stdout)


def test_demo_trains_on_a_generated_city_and_its_printed_commands_work(tmp_path):
    with serving(*WHERENEXT, "demo", cwd=tmp_path) as (process, address, greeting):
        assert "generated city" in greeting and "-caran-" in greeting
        assert not any("libtorch" in m.path for m in psutil.Process(process.pid).memory_maps())
        ask, check_in = (line for line in greeting.splitlines() if line.startswith("  curl"))
        before = json.loads(run("sh", "-c", ask).stdout)
        assert before["source"] == "SOURCE_MODEL"
        assert json.loads(run("sh", "-c", check_in).stdout) == {"rejected": []}
        assert top_places(address)["places"]
        assert json.loads(run("sh", "-c", ask).stdout)["places"] != before["places"]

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
    assert home.stat().st_mode & 0o077 == 0
    listed = json.loads(run(*WHERENEXT, "models", "--home", home, "--json").stdout)
    assert before["modelVersion"] in [bundle["version"] for bundle in listed if bundle["live"]]


@pytest.mark.stack
def test_up_serves_on_loopback_keeps_its_state_and_leaves_no_process(
    tmp_path, city_folder, trained_models
):
    grpcurl = fetched("grpcurl")
    shutil.copytree(trained_models, tmp_path / "models")
    up = (*WHERENEXT, "up", "--home", tmp_path)
    with serving(*up, "--data", city_folder) as (process, address, _):
        family = [
            psutil.Process(process.pid),
            *psutil.Process(process.pid).children(recursive=True),
        ]
        listening = [
            c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"
        ]
        assert len(listening) >= 6 and all(ip.endswith("127.0.0.1") for ip in listening)
        asked = ("-d", '{"user_id": "user-1"}', address, "wherenext.v1.Recommender/Recommend")
        answer = json.loads(run(grpcurl, "-plaintext", *asked).stdout)
        assert all(entry["name"] and entry["score"] for entry in answer["places"])
        loaded = run(*WHERENEXT, "load", "--data", city_folder, "--address", address, "--json")
        assert json.loads(loaded.stdout)["check_ins"] > 1000
    assert process.returncode == 0 and not any(map(is_alive, family))

    with serving(*up) as (process, address, greeting):
        assert "generated" not in greeting and top_places(address)["source"] == "SOURCE_MODEL"
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.wait()
    assert not any(map(is_alive, psutil.wait_procs(children, timeout=15)[1]))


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


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs_and_has_no_torch(
    tmp_path, source, city_folder, trained_models
):
    uv, python = Path(sys.executable).with_name("uv"), tmp_path / "env" / "bin" / "python"
    if source == "wheel":
        run(uv, "build", "--system-certs", "--wheel", "--out-dir", tmp_path, ROOT)
    package = next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")
    run(uv, "venv", "--python", sys.executable, tmp_path / "env")
    pins = ("-c", ROOT / "constraints.txt")
    run(uv, "pip", "install", "--system-certs", "--python", python, *pins, package, cwd=tmp_path)
    assert "No module" in run(python, "-c", "import torch", check=False).stderr

    demo = (python.with_name("wherenext"), "demo")
    with serving(*demo, cwd=tmp_path) as (_, address, _):
        assert top_places(address)["source"] == "SOURCE_FALLBACK"
    shutil.copytree(trained_models, tmp_path / "home" / "models")
    with serving(*demo, "--home", "home", "--data", city_folder, cwd=tmp_path) as (_, address, _):
        assert top_places(address)["source"] == "SOURCE_MODEL"
