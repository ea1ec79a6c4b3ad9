"""Runs the commands of docs/day-one.md, as they are written."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT, run, serving
from wherenext.process.supervisor import WHERENEXT

PLACES = [  # northwards from where the page asks
    ("pipes", "Corner Pipes", "plumber"),
    *((f"diner-{n}", f"Diner {n}", "Diner") for n in range(12)),
    *((f"ramen-{n}", f"Noodles {n}", "Ramen") for n in range(1, 4)),
    ("coffee", "Bean", "Coffee Shop"),
]


def write_places(path):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [-73.985, 40.758 + n / 5000]},
            "properties": {"id": place_id, "name": name, "category": category},
        }
        for n, (place_id, name, category) in enumerate(PLACES)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


@pytest.mark.slow
def test_the_pages_commands_do_what_it_says(tmp_path):
    page = (ROOT / "docs" / "day-one.md").read_text()
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    convert, serve, *others = re.split(r"\n(?=\S)", blocks.strip())
    write_places(tmp_path / "places.geojson")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def shell(command):
        return run("sh", "-c", command, cwd=tmp_path, env=environment).stdout

    shell(convert)
    with serving(*WHERENEXT, *shlex.split(serve)[1:], cwd=tmp_path) as (_, grpc, greeting):
        environment["WHERENEXT_GRPC_PORT"] = grpc.split(":")[1]
        http = re.search(r"http://(\S+)", greeting)[1]
        said = [shell(command.replace("localhost:8080", http)) for command in others]
    places, searches, published, own_places, own_searches, trainer, _ = said
    assert "Nearby" in places and "Diner 0" in places and "Pipes" not in places
    assert "Coffee Shop" in searches and "Corner Pipes" in searches
    assert not json.loads(published).get("rejected")
    assert "Noodles 1" in own_places and "You have been here before" in own_places
    assert own_searches.index("Ramen") < own_searches.index("Diner")
    assert [each["action"] for each in json.loads(trainer)["decisions"]] == ["waiting"] * 2
