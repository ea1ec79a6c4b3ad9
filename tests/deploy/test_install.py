"""What happens on a new machine: fetching, `make`, and installs outside the checkout."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT, fetched, run, serving, top_places
from wherenext.local.downloads import Programs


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


async def test_a_program_is_fetched_into_an_empty_cache_from_within_an_event_loop(tmp_path):
    prefix = Programs(tmp_path).conda("jq")
    assert run(prefix / "bin" / "jq", "-n", "1 + 1").stdout == "2\n"


def test_a_python_that_is_too_old_is_named_and_spoils_no_retry(tmp_path):
    old = fetched("python 3.10.*", "python")
    shutil.copy(ROOT / "Makefile", tmp_path)
    refusal = run(
        "make",
        "demo",
        "-o",
        "pyproject.toml",
        "-o",
        "constraints.txt",
        f"PYTHON={old}",
        cwd=tmp_path,
        check=False,
    )
    assert refusal.returncode and not (tmp_path / ".venv").exists()
    assert "3.11 to 3.14" in refusal.stderr and "is 3.10" in refusal.stderr
    assert "make demo PYTHON=python3.13" in refusal.stderr

    run(old, "-m", "venv", "--without-pip", tmp_path / ".venv")
    run("make", ".venv/.created", f"PYTHON={sys.executable}", cwd=tmp_path)
    assert run(tmp_path / ".venv/bin/python", "-V").stdout == run(sys.executable, "-V").stdout
    assert run(tmp_path / ".venv/bin/uv", "--version").stdout.startswith("uv ")
