"""The key-value store: Valkey, or SQLite in embedded mode."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple, Protocol


class Write(NamedTuple):
    key: bytes
    expected: bytes | None  # what the writer read; None for an absent key
    value: bytes | None  # None deletes the key
    publish_change: bool = False  # lists the key in `changes`, which scoring follows


# Takes a key and the value that was read, and gives the write to make.
Update = Callable[[bytes, bytes | None], Write]


class Change(NamedTuple):
    position: int
    key: bytes
    value: bytes | None  # None if the key no longer exists


class Checkpoint(NamedTuple):
    key: bytes
    value: bytes | None
    run_id: str  # of the server that holds the key now


class Store(Protocol):
    """Every method raises Unavailable while the store cannot be reached, or is unfit for use."""

    async def read(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """In one round trip. A key that holds another of Valkey's types counts as absent."""

    def scan(self, prefix: bytes) -> AsyncIterator[list[tuple[bytes, bytes]]]:
        """Pages of every key with the prefix, and its value. In any order, and a key may repeat."""

    async def compare_and_set(self, writes: Sequence[Write]) -> list[bool]:
        """Makes each write whose key still holds `expected`, and says which were made."""

    async def changes(self, after: int, limit: int) -> list[Change]:
        """The keys written with `publish_change`, each once, in the order of their last write.

        `after` is 0, or a position that this object gave. A store that may have gone back in time
        lists every key again.
        """

    async def checkpoints(self, one_per_server: bool = False) -> list[Checkpoint]:
        """See the checkpoints module. Empty for a store that cannot lose a write.

        Once these have been asked for, a server that takes another's place is not read until its
        checkpoints are current, or until they are asked for again, as its rebuilder does. `changes`
        is then read only while they are current.
        """

    async def aclose(self) -> None: ...


async def try_writes(store: Store, writes: Sequence[Write]) -> list[bytes]:
    """Returns the keys that another writer changed meanwhile, and so were not written."""
    made = await store.compare_and_set(writes) if writes else []
    return [write.key for write, is_made in zip(writes, made, strict=True) if not is_made]
