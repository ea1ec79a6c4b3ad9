"""Whether the store still holds all that was written to it.

A server that has restarted, failed over or been emptied may have lost writes. So each holds a
checkpoint that names its run, and the feature service replays the log where that does not match.
"""

from collections.abc import Iterable

from wherenext.domain.codec import parse_or_reset
from wherenext.errors import Unavailable
from wherenext.storage.store import Checkpoint, Store
from wherenext.v1.state_pb2 import StoredCheckpoint


def parse_checkpoint(checkpoint: Checkpoint) -> StoredCheckpoint:
    return parse_or_reset(StoredCheckpoint, checkpoint.value)


def are_current(checkpoints: Iterable[Checkpoint]) -> bool:
    return all(parse_checkpoint(each).run_id == each.run_id for each in checkpoints)


async def is_consistent(store: Store) -> bool:
    return are_current(await store.checkpoints(one_per_server=True))


async def require_consistent(store: Store) -> None:
    if not await is_consistent(store):
        raise Unavailable("the store is being rebuilt: try again")
