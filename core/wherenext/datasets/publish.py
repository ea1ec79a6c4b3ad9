"""Publishes a dataset. Events are idempotent, so it is safe to interrupt and repeat."""

import asyncio
import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from wherenext.common.console import say, tracked
from wherenext.datasets.dataset import Dataset, count_events
from wherenext.domain.kinds import EVENT_KINDS, EventKind
from wherenext.domain.visibility import MIN_USERS_TO_GO_PUBLIC
from wherenext.errors import InvalidInput
from wherenext.transport.api import Handler
from wherenext.v1.events_pb2 import PublishRequest, PublishResponse

_ITEMS_PER_CALL = 1500  # of the largest valid items, this many stay under the 4 MB request limit
_CALLS_IN_FLIGHT = 4


async def load(dataset: Dataset, publish: Handler) -> dict[str, int]:
    """Returns how many items of each kind were published."""
    counts = {
        "places": len(dataset.places),
        "weather": len(dataset.weather),
        **{kind.name: count_events(dataset.events(kind)) for kind in EVENT_KINDS},
    }
    say(f"Loading {dataset.name}: {describe(counts)}")
    calls = sum(math.ceil(count / _ITEMS_PER_CALL) for count in counts.values())
    in_flight: deque[asyncio.Future[Any]] = deque()
    erased = 0
    try:
        for request in tracked(_requests(dataset), "loading", calls):
            in_flight.append(asyncio.ensure_future(publish(request)))
            if len(in_flight) == _CALLS_IN_FLIGHT:
                erased += _count_erased(await in_flight.popleft())
        while in_flight:
            erased += _count_erased(await in_flight.popleft())
    finally:
        await asyncio.gather(*in_flight, return_exceptions=True)
    if erased:
        say(
            f"{erased:,} items were left out, because a deletion or the retention limit covers them"
        )
    return counts | {"places_withheld": _withheld(dataset), "erased": erased}


def _withheld(dataset: Dataset) -> int:
    """Going by this data alone: visits that the system already holds may make more public."""
    catalogue = dataset.catalogue()
    visited = ({event.subject for event in events} for events in dataset.check_ins.values())
    rows = (catalogue.rows.get(place_id) for places in visited for place_id in places)
    first_visits = np.fromiter(filter(None, rows), np.int64)
    catalogue.count_visitors(first_visits, first_visits)
    withheld = len(catalogue.rows) - int(catalogue.public.sum())
    if withheld:
        say(
            f"{withheld:,} places are withheld: private, hidden, dwellings, "
            f"or with under {MIN_USERS_TO_GO_PUBLIC} visitors"
        )
    return withheld


def describe(counts: dict[str, int]) -> str:
    words = {"check_ins": "check-ins", "weather": "weather observations"}
    return ", ".join(
        f"{count:,} {words.get(kind, kind)}"
        for kind, count in counts.items()
        if count and kind not in ("places_withheld", "erased")
    )


def _requests(dataset: Dataset) -> Iterator[PublishRequest]:
    lists: dict[str, Iterable[Any]] = {"places": dataset.places, "weather": dataset.weather}
    lists |= {kind.name: _items(dataset, kind) for kind in EVENT_KINDS}
    for name, items in lists.items():
        remaining = iter(items)
        while some := list(islice(remaining, _ITEMS_PER_CALL)):
            yield PublishRequest(**{name: some})


def _items(dataset: Dataset, kind: EventKind) -> Iterator[Any]:
    """User by user, so that each window is written about once."""
    for user_id, events in dataset.events(kind).items():
        yield from (kind.to_item(event, user_id) for event in events)


def _count_erased(response: PublishResponse) -> int:
    """Raises if an item was refused for any other reason."""
    for each in response.rejected:
        if not each.erased:
            raise InvalidInput(f"the server refused an item of {each.list}: {each.reason}")
    return len(response.rejected)
