"""What happens on a new machine, before anything of ours has been installed or fetched."""

import shutil
import sys

from tests.programs import ROOT, fetched, run
from wherenext.local.downloads import Programs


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
