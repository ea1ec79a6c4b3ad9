"""Reads places from the store together with their duplicates and survivors."""

from collections.abc import Iterable

from wherenext.domain.codec import new_stored
from wherenext.domain.listings import linked_ids
from wherenext.domain.places import parse_place, place_id_at, place_key
from wherenext.storage.repairs import parse_found
from wherenext.storage.store import Store
from wherenext.v1.state_pb2 import StoredPlace


async def read_linked(
    store: Store, place_ids: Iterable[str]
) -> tuple[dict[str, StoredPlace], list[bytes]]:
    """All that `listings` needs for these places, and the keys of those that are damaged or lost.

    Such a one stands as deleted, so that what was merged into it does not show in its stead.
    """
    places: dict[str, StoredPlace] = {}
    broken: list[bytes] = []
    while keys := [place_key(each) for each in dict.fromkeys(place_ids) if each not in places]:
        found = dict(zip(keys, await store.read(keys), strict=True))
        sound, unsound = await parse_found(store, found, lambda _, value: parse_place(value))
        sound |= {key: new_stored(StoredPlace, deletion_micros=1) for key in unsound}
        places |= {place_id_at(key): sound[key] for key in keys}
        broken += unsound
        place_ids = [linked for stored in sound.values() for linked in linked_ids(stored)]
    return places, broken
