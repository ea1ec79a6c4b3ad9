"""How updates of a place merge, and who may see it."""

import re
from functools import lru_cache

from wherenext.common import clock
from wherenext.domain import unverified
from wherenext.domain.codec import parse_stored
from wherenext.domain.distinct_users import MIN_USERS_TO_GO_PUBLIC
from wherenext.domain.keys import PLACE_PREFIX
from wherenext.v1.resources_pb2 import Place
from wherenext.v1.state_pb2 import StoredPlace

_DWELLING = re.compile(
    r"\b(homes?|residen\w+|apartments?|condos?|condominiums?|housing|dorms?|dormitor\w+"
    r"|private|assisted living|(frat|fraternity|sorority) house|trailer park)\b|^(house|flat)s?$"
)
_TRADE = re.compile(r"\b(store|shop|goods|improvement|services?|funeral|decor|school)\b")


def place_key(place_id: str) -> bytes:
    return PLACE_PREFIX + place_id.encode()


def counted_under_place(subject: str) -> dict[bytes, str]:
    """As phrases.crowds_of_query."""
    place_id = unverified.place_id_of(subject)
    return {place_key(place_id): place_id}


def parse_place(value: bytes | None) -> StoredPlace:
    return parse_stored(StoredPlace, value)


def apply_update(stored: StoredPlace, update: Place, received: int) -> None:
    """The details and each flag have their own time, so the order of arrival does not matter."""
    time = clock.micros(update.update_time) if update.HasField("update_time") else received
    place = stored.place
    place.place_id = update.place_id
    if update.HasField("location") and (time, _details(update)) > (
        stored.details_micros,
        _details(place),
    ):
        stored.details_micros = time
        place.name, place.category = update.name, update.category
        place.location.latitude = update.location.latitude
        place.location.longitude = update.location.longitude
    # At equal times true wins, which shows less.
    if update.HasField("private") and (time, update.private) > (
        stored.private_micros,
        place.private,
    ):
        stored.private_micros, place.private = time, update.private
    if update.HasField("hidden") and (time, update.hidden) > (stored.hidden_micros, place.hidden):
        stored.hidden_micros, place.hidden = time, update.hidden


def _details(place: Place) -> tuple[str, str, float, float]:
    return place.name, place.category, place.location.latitude, place.location.longitude


@lru_cache(maxsize=4096)
def is_home(category: str) -> bool:
    words = category.casefold().replace("_", " ").strip()
    return bool(_DWELLING.search(words)) and not _TRADE.search(words)


def min_visitors(place: Place) -> float:
    """How many distinct visitors it takes before strangers may see the place."""
    if place.hidden or place.private:
        return float("inf")
    if place.HasField("private"):
        return 0
    return float("inf") if is_home(place.category) else MIN_USERS_TO_GO_PUBLIC
