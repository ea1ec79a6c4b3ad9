"""Tells whoever publishes places how many strangers will not see, and whose hours are unread."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping

from wherenext.domain.listings import listings
from wherenext.domain.opening_hours import is_readable
from wherenext.domain.places import apply_update, current, place_id_at
from wherenext.errors import Unavailable, UnreadableFormat
from wherenext.storage.linked_places import read_linked
from wherenext.storage.store import Store
from wherenext.storage.store.checkpoints import require_consistent
from wherenext.transport.api import in_turns
from wherenext.v1.events_pb2 import PublishResponse
from wherenext.v1.resources_pb2 import Place, Withheld
from wherenext.v1.state_pb2 import StoredPlace

_LOOKUP_SECONDS = 2


async def report_on_places(
    store: Store, updates: Mapping[int, Place], received: int, response: PublishResponse
) -> None:
    """`updates` are by their positions in the request."""
    async for index, update in in_turns(updates.items()):
        if update.opening_hours and not is_readable(update.opening_hours):
            response.unreadable_hours.append(index)
    reasons = await _reasons(store, updates.values(), received)
    for reason, count in sorted(Counter(filter(None, reasons.values())).items()):
        response.withheld.add(reason=reason, count=count)


async def _reasons(
    store: Store, updates: Collection[Place], received: int
) -> dict[str, "Withheld.ValueType"]:
    """By id. The store may not have the updates yet, so they are applied to a copy."""
    reasons = {update.place_id: Withheld.WITHHELD_UNKNOWN for update in updates}
    survivors = [update.merged_into for update in updates if update.merged_into]
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            await require_consistent(store)
            stored, broken = await read_linked(store, [*reasons, *survivors])
    except (Unavailable, TimeoutError, UnreadableFormat):
        return reasons
    is_each_once = len(reasons) == len(updates)
    async for update in in_turns(updates):
        if not (is_each_once and _apply_quickly(stored[update.place_id], update)):
            apply_update(stored[update.place_id], update, received)
    known = reasons.keys() - map(place_id_at, broken)
    async for listing in in_turns(listings(stored)):
        if listing.place_id in known:
            reasons[listing.place_id] = listing.withheld
    return reasons


def _apply_quickly(stored: StoredPlace, update: Place) -> bool:
    """A catalogue's rows are nearly all new or unchanged, and so need no merging field by field."""
    fields = Place.FromString(update.SerializeToString())
    fields.ClearField("update_time")
    fields.undated = False
    if (before := current(stored)).place_id:
        return before == fields
    before.CopyFrom(fields)
    return True
