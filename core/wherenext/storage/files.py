"""A folder on disk or in S3, where every file appears whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec

from wherenext.errors import InvalidInput, Unavailable

PARTIAL = ".partial"


class Folder:
    """Names are relative, with slashes. An absent file is a FileNotFoundError."""

    def __init__(self, url: str | Path) -> None:
        try:
            self._files, self._root = fsspec.core.url_to_fs(str(url), use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InvalidInput(f"{error} (for S3, install wherenext's `s3` extra)") from None
        self.is_local = "file" in self._files.protocol

    def names(self, under: str) -> list[str]:
        """At any depth, sorted. They include writes that were interrupted, which end in PARTIAL."""
        with self._reachable():
            paths = self._files.find(f"{self._root}/{under}/")
        return sorted(path[len(self._root) + 1 :] for path in paths)

    def read(self, name: str) -> bytes:
        with self._reachable():
            return bytes(self._files.cat_file(f"{self._root}/{name}"))

    def write(self, name: str, data: bytes) -> None:
        with self._reachable():
            if not self.is_local:  # an object store shows only complete uploads
                self._files.pipe_file(f"{self._root}/{name}", data)
                return
            path = Path(self._root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}{PARTIAL}")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._reachable():
            self._files.rm_file(f"{self._root}/{name}")

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except Exception as error:  # each kind of file system has errors of its own
            raise Unavailable(f"cannot use {self._root}: {error}") from error
