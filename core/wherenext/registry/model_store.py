"""Where bundles and decisions are kept.

    TASK/bundles/VERSION/REVISION/   graphs, vocabulary.json and, written last, manifest.json
    TASK/decisions/NUMBER-RANDOM.json
    jobs/JOB.json, and others        what the archiver and the trainer report

A revision never changes. Erasing a person from a version writes a new revision of it.
"""

import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

from wherenext.common import clock
from wherenext.common.formats import Format
from wherenext.domain.kinds import TaskName
from wherenext.errors import InvalidInput, UnreadableFormat
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import BUNDLE_FORMAT, Bundle, Manifest
from wherenext.registry.deployment import DECISION_FORMAT, Decision, Deployment, deployment_after
from wherenext.storage.files import Folder

KEPT_BUNDLES, KEPT_FOR = 10, 30 * clock.DAY
HIT_RATES, LAST_RUN = "hit-rates.json", "last-run.json"
JOB_REPORTS = {"archiver": "jobs/archiver.json", "trainer": "jobs/trainer.json"}
REPORT_FORMATS: dict[str, Format[dict[str, Any]]] = {
    HIT_RATES: Format("the hit rates", migrations=()),
    LAST_RUN: Format("the trainer's last run", migrations=()),
    **dict.fromkeys(JOB_REPORTS.values(), Format("a job's report", migrations=())),
}
_MANIFEST, _VOCABULARY = "manifest.json", "vocabulary.json"


class ModelStore:
    def __init__(self, url: str | Path) -> None:
        self.folder = Folder(url)
        self._decisions: dict[str, Decision] = {}

    def add(self, new: Bundle) -> Manifest:
        """Stores it under a new version or, if it has one, as that version's latest revision."""
        manifest, now = new.manifest, clock.now()
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        files = {f"{name}.onnx": graph for name, graph in new.graphs.items()}
        files[_VOCABULARY] = json.dumps(new.vocabulary.names).encode()
        manifest = manifest.model_copy(
            update={
                "version": manifest.version or f"{stamp}-{manifest.model}-{secrets.token_hex(2)}",
                "created_micros": manifest.created_micros or now,
                "checksums": {
                    name: hashlib.sha256(data).hexdigest() for name, data in files.items()
                },
            }
        )
        files[_MANIFEST] = manifest.model_dump_json(indent=2).encode()
        version = f"{manifest.task}/bundles/{manifest.version}"
        revision = f"{version}/{now}-{secrets.token_hex(2)}"
        for name, data in files.items():
            self.folder.write(f"{revision}/{name}", data)
        self._delete([name for name in self.folder.names(version) if name < revision])
        return manifest

    def open(self, task: TaskName, version: str) -> Bundle:
        revision, files = self._revision(task, version), {}
        with _damage_named(f"{revision}/{_MANIFEST}"):
            fields = json.loads(self.folder.read(f"{revision}/{_MANIFEST}"))
            BUNDLE_FORMAT.require_readable(fields["format_version"])
            for name, checksum in fields["checksums"].items():
                files[name] = b""
                with suppress(FileNotFoundError):
                    files[name] = self.folder.read(f"{revision}/{name}")
                if hashlib.sha256(files[name]).hexdigest() != checksum:
                    raise UnreadableFormat(f"{name} of {version} is missing or fails its checksum")
            fields, files = BUNDLE_FORMAT.upgrade((fields, files), fields["format_version"])
            manifest = Manifest.model_validate(fields | {"format_version": BUNDLE_FORMAT.version})
            vocabulary = Vocabulary(json.loads(files.pop(_VOCABULARY)))
        graphs = {name.removesuffix(".onnx"): data for name, data in files.items()}
        return Bundle(manifest, vocabulary, graphs)

    def manifest(self, task: TaskName, version: str) -> Manifest:
        """Reads no other file, unless the bundle must be migrated."""
        name = f"{self._revision(task, version)}/{_MANIFEST}"
        with _damage_named(name):
            fields = json.loads(self.folder.read(name))
            if fields["format_version"] == BUNDLE_FORMAT.version:
                return Manifest.model_validate(fields)
        return self.open(task, version).manifest

    def versions(self, task: TaskName) -> list[str]:
        """Oldest first."""
        return list(self._revisions(f"{task}/bundles"))

    def record(self, task: TaskName, decision: Decision) -> None:
        number = len(self._decision_names(task)) + 1  # not the time: two writers' clocks may differ
        name = f"{task}/decisions/{number:08}-{secrets.token_hex(4)}.json"
        self.folder.write(name, decision.model_dump_json(indent=2).encode())

    def decisions(self, task: TaskName) -> list[Decision]:
        names = self._decision_names(task)
        for name in set(names) - self._decisions.keys():
            with _damage_named(name):
                self._decisions[name] = Decision(**self._read_json(name, DECISION_FORMAT))
        return [self._decisions[name] for name in names]

    def deployment(self, task: TaskName) -> Deployment:
        return deployment_after(self.decisions(task))

    def report(self, name: str) -> dict[str, Any]:
        """One that a job has left. Empty if there is none."""
        with _damage_named(name), suppress(FileNotFoundError):
            return self._read_json(name, REPORT_FORMATS[name])
        return {}

    def write_report(self, name: str, fields: dict[str, Any]) -> None:
        fields = fields | {"format_version": REPORT_FORMATS[name].version}
        self.folder.write(name, json.dumps(fields, indent=2).encode())

    def prune(self, task: TaskName, now: int) -> list[str]:
        """Keeps what serves, and a few of the last 30 days. Returns what it removed."""
        versions, state = self.versions(task), self.deployment(task)
        recent = {*versions[-KEPT_BUNDLES:], *state.history[-2:]} & {*versions}
        kept = {v for v in recent if _created(v) > now - KEPT_FOR} | {state.live, state.trial}
        # Without a manifest it may be another run's work in progress, so it gets a day.
        self._delete(
            [
                name
                for name in self.folder.names(f"{task}/bundles")
                if (version := name.split("/")[2]) not in kept
                and (version in versions or _created(version) < now - clock.DAY)
            ]
        )
        return [version for version in versions if version not in kept]

    def _delete(self, names: list[str]) -> None:
        for name in sorted(names, key=lambda name: not name.endswith(_MANIFEST)):
            self.folder.delete(name)

    def _decision_names(self, task: TaskName) -> list[str]:
        return [name for name in self.folder.names(f"{task}/decisions") if name.endswith(".json")]

    def _revisions(self, under: str) -> dict[str, str]:
        paths = map(PurePosixPath, self.folder.names(under))
        return {path.parts[2]: str(path.parent) for path in paths if path.name == _MANIFEST}

    def _revision(self, task: TaskName, version: str) -> str:
        if not (revision := self._revisions(f"{task}/bundles").get(version)):
            raise InvalidInput(f"there is no bundle {version}: `wherenext models` lists them")
        return revision

    def _read_json(self, name: str, json_format: Format[dict[str, Any]]) -> dict[str, Any]:
        fields = json.loads(self.folder.read(name))
        fields = json_format.upgrade(fields, fields["format_version"])
        return fields | {"format_version": json_format.version}


@contextmanager
def _damage_named(name: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UnreadableFormat(f"{name} is damaged: {error}") from None


def _created(version: str) -> int:
    return clock.from_datetime(datetime.fromisoformat(version.partition("-")[0]))
