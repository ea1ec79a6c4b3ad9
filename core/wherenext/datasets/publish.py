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
from wherenext.errors import InvalidInput
from wherenext.transport.api import Handler
from wherenext.v1.events_pb2 import PublishRequest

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
    try:
        for request in tracked(_requests(dataset), "loading", calls):
            in_flight.append(asyncio.ensure_future(publish(request)))
            if len(in_flight) == _CALLS_IN_FLIGHT:
                _require_accepted(await in_flight.popleft())
        while in_flight:
            _require_accepted(await in_flight.popleft())
    finally:
        await asyncio.gather(*in_flight, return_exceptions=True)
    return counts | {"places_withheld": _withheld(dataset)}


def _withheld(dataset: Dataset) -> int:
    """Going by this data alone: visits that the system already holds may make more public."""
    catalogue = dataset.catalogue()
    visited = ({event.subject for event in events} for events in dataset.check_ins.values())
    rows = (catalogue.rows.get(place_id) for places in visited for place_id in places)
    catalogue.count_visitors(np.fromiter(filter(None, rows), np.int64))
    withheld = len(catalogue.rows) - int(catalogue.public.sum())
    if withheld:
        say(f"{withheld:,} places are withheld: private, hidden, or with under five visitors")
    return withheld


def describe(counts: dict[str, int]) -> str:
    words = {"check_ins": "check-ins", "weather": "weather observations"}
    return ", ".join(
        f"{count:,} {words.get(kind, kind)}"
        for kind, count in counts.items()
        if count and kind != "places_withheld"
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


def _require_accepted(response: Any) -> None:
    if response.rejected:
        first = response.rejected[0]
        raise InvalidInput(f"the server refused an item of {first.list}: {first.reason}")
