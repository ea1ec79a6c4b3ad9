import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from typer.testing import CliRunner

from wherenext.cli.main import app
from wherenext.datasets.folder import read_folder
from wherenext.errors import InvalidInput


@dataclass
class Converted:
    folder: Path
    printed: str
    error: str

    @property
    def dataset(self):
        return read_folder(self.folder)

    @property
    def places(self):
        return {place.place_id: place for place in self.dataset.places}

    @property
    def visits(self):
        """Each one's place and time."""
        events = (e for events in self.dataset.check_ins.values() for e in events)
        return [(event.subject, event.time) for event in events]

    @property
    def interactions(self):
        return [event.subject for events in self.dataset.interactions.values() for event in events]

    @property
    def rejected(self):
        path = self.folder / "rejected.jsonl"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


@pytest.fixture
def convert(tmp_path):
    """Runs the command. A keyword such as `a_csv` makes a file, of JSON unless text or bytes."""
    numbers = count()

    def run(*arguments, fails=False, **files):
        for name, content in files.items():
            path = tmp_path / name.replace("_", ".")
            content = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            arguments += (path,)
        out = tmp_path / f"out{next(numbers)}"
        result = CliRunner().invoke(app, ["convert", f"--out={out}", *map(str, arguments)])
        if result.exception and not (fails and isinstance(result.exception, InvalidInput)):
            raise result.exception
        assert bool(result.exception) == fails
        return Converted(out, result.stdout, str(result.exception or ""))

    return run
