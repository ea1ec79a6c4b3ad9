"""Where bundles and decisions are kept.

    TASK/bundles/VERSION/REVISION/   graphs, vocabulary.json and, written last, manifest.json
    TASK/decisions/NUMBER-RANDOM.json

A revision never changes. Erasing a person from a version writes a new revision of it.
"""

import hashlib
import json
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

from wherenext.common import clock
from wherenext.errors import InvalidInput, UnreadableFormat, require_format
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry import bundle, deployment
from wherenext.registry.bundle import Bundle, Manifest, TaskName
from wherenext.registry.deployment import Decision, Deployment, deployment_after
from wherenext.storage.files import Folder

KEPT_BUNDLES, KEPT_FOR = 10, 30 * clock.DAY
HIT_RATES = "hit-rates.json"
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
        revision = self._revision(task, version)
        manifest, files = self._manifest(revision), {}
        for name, checksum in manifest.checksums.items():
            files[name] = b""
            with suppress(FileNotFoundError):
                files[name] = self.folder.read(f"{revision}/{name}")
            if hashlib.sha256(files[name]).hexdigest() != checksum:
                raise UnreadableFormat(f"{name} of {version} is missing or fails its checksum")
        vocabulary = Vocabulary(json.loads(files.pop(_VOCABULARY)))
        graphs = {name.removesuffix(".onnx"): data for name, data in files.items()}
        return Bundle(manifest, vocabulary, graphs)

    def manifest(self, task: TaskName, version: str) -> Manifest:
        return self._manifest(self._revision(task, version))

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
            self._decisions[name] = self._parse(name, Decision, deployment.FORMAT_VERSION)
        return [self._decisions[name] for name in names]

    def deployment(self, task: TaskName) -> Deployment:
        return deployment_after(self.decisions(task))

    def prune(self, task: TaskName, now: int) -> list[str]:
        """Keeps what serves, and the newest few of the last 30 days. Returns what it removed."""
        versions, state = self.versions(task), self.deployment(task)
        recent = {*versions[-KEPT_BUNDLES:], *state.history[-2:]}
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

    def _manifest(self, revision: str) -> Manifest:
        manifest: Manifest = self._parse(f"{revision}/{_MANIFEST}", Manifest, bundle.FORMAT_VERSION)
        return manifest

    def _parse(self, name: str, model: Any, format_version: int) -> Any:
        try:
            fields = json.loads(self.folder.read(name))
            require_format(name, fields["format_version"], format_version)
            return model(**fields)
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            raise UnreadableFormat(f"{name} is damaged: {error}") from None


def _created(version: str) -> int:
    return clock.from_datetime(datetime.fromisoformat(version.partition("-")[0]))
