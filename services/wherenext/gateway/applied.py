"""Waits for the feature service, so that a call that takes something away can say it is gone."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from wherenext.errors import Damaged, Unavailable
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import is_consistent

WAIT_SECONDS = 10


async def until_applied(
    store: Store,
    what: str,
    keys: Sequence[bytes],
    is_applied: Callable[[bytes, bytes | None], bool],
) -> None:
    """`is_applied` takes each key and its value. `what` has been logged already."""
    cause = "the feature service may be behind"
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            while True:
                # Scoring does not follow a store that is being rebuilt.
                if await is_consistent(store):
                    with suppress(Damaged):  # the feature service repairs it
                        if all(map(is_applied, keys, await store.read(keys))):
                            return
                await asyncio.sleep(0.02)
    except Unavailable as error:
        cause = str(error)
    except TimeoutError:
        pass
    raise not_applied(what, cause)


def not_applied(what: str, cause: str) -> Unavailable:
    return Unavailable(
        f"{what} is logged, but has not taken effect: repeat it until it does ({cause})"
    )
