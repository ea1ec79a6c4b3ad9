"""The version of a stored format, and the way up to it from each earlier one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from wherenext.errors import Damaged, UnreadableFormat

T = TypeVar("T")


def unchanged(stored: T) -> T:
    """The migration to a version that only adds something, which earlier releases would miss."""
    return stored


@dataclass
class Format(Generic[T]):
    """To change a format, append a migration. That also raises its version."""

    name: str
    migrations: Sequence[Callable[[T], T]] = ()  # from version 1 to 2, then from 2 to 3, and so on

    @property
    def version(self) -> int:
        """The one that this release writes."""
        return len(self.migrations) + 1

    def require_readable(self, version: int) -> None:
        if version < 1:
            raise Damaged(f"{self.name} is damaged: it has no format version")
        if version > self.version:
            raise UnreadableFormat(
                f"{self.name} has format version {version}, and this release reads up to version "
                f"{self.version}: upgrade wherenext"
            )

    def upgrade(self, stored: T, version: int) -> T:
        """`stored` is of that version, and the result is of the current one."""
        self.require_readable(version)
        for migrate in self.migrations[version - 1 :]:
            stored = migrate(stored)
        return stored
