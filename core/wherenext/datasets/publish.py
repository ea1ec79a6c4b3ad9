"""Publishes a dataset. Events are idempotent, so it is safe to interrupt and repeat."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from wherenext.common.console import say, tracked
from wherenext.datasets.dataset import Dataset, count_events
from wherenext.domain.kinds import EVENT_KINDS, EventKind
from wherenext.domain.visibility import MIN_USERS_TO_GO_PUBLIC, why_withheld
from wherenext.errors import InvalidInput
from wherenext.transport.api import MAX_REQUEST_BYTES, Handler
from wherenext.v1.events_pb2 import PublishRequest, PublishResponse
from wherenext.v1.resources_pb2 import Withheld

_ITEMS_PER_CALL = 1500
_CALLS_IN_FLIGHT = 4
_REASONS = {
    Withheld.WITHHELD_MERGED: "duplicates",
    Withheld.WITHHELD_HIDDEN: "hidden or closed",
    Withheld.WITHHELD_PRIVATE: "private",
    Withheld.WITHHELD_DWELLING: "dwellings or shelters",
    Withheld.WITHHELD_FEW_VISITORS: (
        f"with no `private` flag and under {MIN_USERS_TO_GO_PUBLIC} visitors (--public shows these)"
    ),
}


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
    responses = []
    try:
        for request in tracked(_requests(dataset), "loading", calls):
            in_flight.append(asyncio.ensure_future(publish(request)))
            if len(in_flight) == _CALLS_IN_FLIGHT:
                responses.append(_counted(await in_flight.popleft()))
        while in_flight:
            responses.append(_counted(await in_flight.popleft()))
    finally:
        await asyncio.gather(*in_flight, return_exceptions=True)
    erased, unreadable = map(sum, zip((0, 0), *responses, strict=True))
    if erased:
        say(
            f"{erased:,} items were left out, because a deletion or the retention limit covers them"
        )
    if unreadable:
        say(f"Places whose opening hours cannot be read, and so count as unknown: {unreadable:,}")
    return counts | {"places_withheld": _withheld(dataset), "erased": erased}


def _withheld(dataset: Dataset) -> int:
    """Going by this data alone: visits that the system already holds may make more public."""
    catalogue = dataset.catalogue()
    visitors = Counter(
        row
        for events in dataset.check_ins.values()
        for row in {catalogue.row_of(event.subject) for event in events}
    )
    reasons = Counter(
        Withheld.WITHHELD_MERGED
        if row in catalogue.survivors
        else why_withheld(catalogue.places[row], visitors[row])
        for row in catalogue.rows.values()
    )
    if parts := [f"{reasons[why]:,} {words}" for why, words in _REASONS.items() if reasons[why]]:
        say(f"Places that strangers are not shown: {'; '.join(parts)}")
    return sum(reasons[why] for why in _REASONS)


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
            yield from _within_the_limit(name, some)


def _within_the_limit(name: str, items: list[Any]) -> Iterator[PublishRequest]:
    if (request := PublishRequest(**{name: items})).ByteSize() <= MAX_REQUEST_BYTES:
        yield request
    else:
        for half in (items[: len(items) // 2], items[len(items) // 2 :]):
            yield from _within_the_limit(name, half)


def _items(dataset: Dataset, kind: EventKind) -> Iterator[Any]:
    """User by user, so that each window is written about once."""
    for user_id, events in dataset.events(kind).items():
        yield from (kind.to_item(event, user_id) for event in events)


def _counted(response: PublishResponse) -> tuple[int, int]:
    """The erased items and the unreadable hours. Raises if an item was refused as bad."""
    for each in response.rejected:
        if not each.erased:
            raise InvalidInput(f"the server refused an item of {each.list}: {each.reason}")
    return len(response.rejected), len(response.unreadable_hours)
