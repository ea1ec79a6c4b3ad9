"""`wherenext up`, as a user runs it."""

import json
import shutil

import psutil
import pytest

from tests.support.programs import fetched, is_alive, run, serving, top_places
from wherenext.process.supervisor import WHERENEXT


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
