"""Publish: checks each item, and logs those that pass."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from wherenext.common import clock
from wherenext.domain.kinds import KINDS, PLACES, EventKind, ItemKind
from wherenext.domain.places import apply_update, current, is_erased_by, parse_place, place_key
from wherenext.domain.visibility import min_visitors, withholds_more
from wherenext.errors import InvalidInput
from wherenext.gateway.applied import until_applied
from wherenext.gateway.deletions import Deletions
from wherenext.gateway.place_report import report_on_places
from wherenext.storage.log import Log, ProducedRecord
from wherenext.storage.records import pack
from wherenext.storage.store import Store
from wherenext.transport.api import MAX_ITEMS, count_items, in_turns
from wherenext.v1.events_pb2 import PublishRequest, PublishResponse
from wherenext.v1.resources_pb2 import Place

_ERASED = "it is dated before a deletion or the retention limit, and so is not kept"


class Publisher:
    def __init__(self, log: Log, store: Store) -> None:
        self._log, self._store, self._deletions = log, store, Deletions(log, store)

    async def publish(self, request: PublishRequest, user: str | None = None) -> PublishResponse:
        """`user` is the subject of the caller's token, or None for a backend."""
        request.DiscardUnknownFields()  # no check would limit their size
        if (count := count_items(request)) > MAX_ITEMS:
            raise InvalidInput(f"the lists hold {count} items, and the limit is {MAX_ITEMS} a call")
        received, response, records = clock.now(), PublishResponse(), []
        places: dict[int, Place] = {}
        for field, items in request.ListFields():
            kind, valid, refused = KINDS[field.name], {}, {}
            async for index, item in in_turns(enumerate(items)):
                try:
                    kind.check(item, received)
                    if user is not None:
                        _require_author(kind, item, user)
                    valid[index] = item
                except InvalidInput as error:
                    refused[index] = str(error)
            erased = await self._erased(kind, valid, received)
            for index, reason in sorted((refused | dict.fromkeys(erased, _ERASED)).items()):
                response.rejected.add(
                    list=kind.name, index=index, reason=reason, erased=index in erased
                )
            accepted = {index: item for index, item in valid.items() if index not in erased}
            records += _packed(
                kind, list(accepted.values()), received, is_unverified=user is not None
            )
            places = accepted if kind is PLACES else places
        await self._log.append(records)
        if places:
            await self._until_withheld(places.values(), received)
            await report_on_places(self._store, places, received, response)
        return response

    async def _erased(self, kind: ItemKind, items: dict[int, Any], received: int) -> set[int]:
        """The indices of those that the feature service would drop."""
        if isinstance(kind, EventKind):
            deleted = await self._deletions.of_users(kind, {i.user_id for i in items.values()})
            return {
                index
                for index, item in (items.items() if deleted else ())
                if (window := deleted.get(item.user_id))
                and window.drops(event := kind.to_event(item, received), kind.subject)
                and not window.cutoff.heir(event.known_since)
            }
        if kind is PLACES:
            times = await self._deletions.of_places({item.place_id for item in items.values()})
            return {
                index
                for index, item in items.items()
                if is_erased_by(times.get(item.place_id, 0), item, received)
            }
        return set()

    async def _until_withheld(self, places: Iterable[Place], received: int) -> None:
        """Whoever hides a place must not be told that all is well while it is still shown."""
        withholding: dict[bytes, list[Place]] = defaultdict(list)
        for place in places:
            if place.hidden or min_visitors(place) == math.inf:
                withholding[place_key(place.place_id)].append(place)

        def is_applied(key: bytes, value: bytes | None) -> bool:
            stored, before = parse_place(value), current(parse_place(value))
            for update in withholding[key]:
                # One with no time of its own is meant to win, even over another server's clock.
                is_timed = update.HasField("update_time")
                apply_update(stored, update, received if is_timed else clock.END_OF_TIME)
            return not (before.HasField("location") and withholds_more(current(stored), before))

        if withholding:
            await until_applied(self._store, "withholding a place", list(withholding), is_applied)


def _packed(
    kind: ItemKind, items: list[Any], received: int, is_unverified: bool
) -> list[ProducedRecord]:
    """Events are keyed by their user, so that one feature worker usually gets all of them."""
    if not isinstance(kind, EventKind):
        return pack(kind, None, items, received)
    by_user = defaultdict(list)
    for item in items:
        by_user[item.user_id].append(item)
    return [
        record
        for user_id, group in by_user.items()
        for record in pack(kind, user_id.encode(), group, received, is_unverified)
    ]


def _require_author(kind: ItemKind, item: Any, user: str) -> None:
    if not isinstance(kind, EventKind):
        raise InvalidInput(f"only a service key may publish {kind.name}")
    if item.user_id != user:
        raise InvalidInput("user_id must be the token's subject")
