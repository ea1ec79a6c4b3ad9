"""The checks on events, the same for the API, the topics and files. Each error names its field."""

from collections.abc import Sequence

from google.protobuf.timestamp_pb2 import Timestamp

from wherenext.common import clock
from wherenext.domain import query_location, unverified
from wherenext.domain.event_deletions import SELECTOR_BYTES
from wherenext.domain.interactions import INTERACTION_KINDS, kind_and_place
from wherenext.domain.keys import PHRASE_PREFIX, PLACE_PREFIX
from wherenext.domain.place_fields import PLACE_FIELDS, set_fields
from wherenext.domain.query_location import TRAVEL_MODES
from wherenext.domain.weather import CONDITION_CODES, CONDITIONS
from wherenext.errors import InvalidInput
from wherenext.v1.records_pb2 import (
    ArchivedEvent,
    DateCutoff,
    Deletion,
    Erasure,
    EventDeletion,
    PhraseBan,
    PlaceDeletion,
    ServedList,
    UserMerge,
)
from wherenext.v1.resources_pb2 import (
    CheckIn,
    Interaction,
    Location,
    Place,
    Query,
    Route,
    WeatherObservation,
)

MAX_ID_LENGTH = 128
MAX_TEXT_LENGTH = 256
MAX_ENTRIES, MAX_ENTRIES_LENGTH = 200, 4000  # of a place's list or map, and its texts together
CLOCK_TOLERANCE = 5 * clock.MINUTE


def check_text(field: str, text: str, most: int = MAX_TEXT_LENGTH) -> None:
    if len(text) > most:
        raise InvalidInput(f"{field} has {len(text)} characters, and the limit is {most}")


def check_id(field: str, text: str) -> None:
    if not text:
        raise InvalidInput(f"{field} is required")
    if text[0] == unverified.MARK:
        raise InvalidInput(f"{field} may not start with U+0000")
    check_text(field, text, MAX_ID_LENGTH)


def check_location(field: str, location: Location) -> None:
    if not (location.HasField("latitude") and location.HasField("longitude")):
        raise InvalidInput(f"{field} needs both latitude and longitude, even if one is 0")
    # Written so that NaN fails too.
    if not -90 <= location.latitude <= 90:
        raise InvalidInput(f"{field}.latitude must be between -90 and 90")
    if not -180 <= location.longitude <= 180:
        raise InvalidInput(f"{field}.longitude must be between -180 and 180")


def check_time(field: str, stamp: Timestamp) -> int:
    time = clock.micros(stamp)
    if not (0 < time < clock.END_OF_TIME and 0 <= stamp.nanos < 10**9):
        raise InvalidInput(f"{field} must be set, to a time between 1970 and 2100")
    return time


def check_past_time(field: str, stamp: Timestamp, received: int) -> None:
    if check_time(field, stamp) > received + CLOCK_TOLERANCE:
        raise InvalidInput(f"{field} is over five minutes in the future: check the sender's clock")


def check_condition(field: str, condition: str) -> int:
    code = CONDITION_CODES.get(condition.lower())
    if code is None:
        raise InvalidInput(f"{field} must be one of {', '.join(CONDITIONS)}")
    return code


def check_route(route: Route) -> None:
    if route.HasField("destination"):
        check_location("route.destination", route.destination)
    if route.travel_mode.lower() not in TRAVEL_MODES:
        raise InvalidInput(f"route.travel_mode must be one of {', '.join(TRAVEL_MODES[1:])}")


def _check_event(event: CheckIn | Query | Interaction, received: int) -> None:
    check_id("user_id", event.user_id)
    check_text("event_id", event.event_id, MAX_ID_LENGTH)
    check_text("list_id", event.list_id, MAX_ID_LENGTH)
    check_past_time("event_time", event.event_time, received)


def check_check_in(check_in: CheckIn, received: int) -> None:
    _check_event(check_in, received)
    check_id("place_id", check_in.place_id)


def check_interaction(interaction: Interaction, received: int) -> None:
    _check_event(interaction, received)
    check_id("place_id", interaction.place_id)
    if interaction.kind.lower() not in INTERACTION_KINDS:
        raise InvalidInput(f"kind must be one of {', '.join(INTERACTION_KINDS)}")


def check_phrase(text: str, field: str = "text") -> None:
    if not text.strip():
        raise InvalidInput(f"{field} is required")
    if text[0] == unverified.MARK:
        raise InvalidInput(f"{field} may not start with U+0000")
    check_text(field, text)


def check_query(query: Query, received: int) -> None:
    _check_event(query, received)
    check_phrase(query.text)
    if query.HasField("location"):
        check_location("location", query.location)
    if query.HasField("route"):
        check_route(query.route)


def check_place(place: Place, received: int) -> None:
    check_id("place_id", place.place_id)
    values = dict(set_fields(place))
    for field, value in values.items():
        if field.type is str:
            check_text(field.name, value)
        elif field.type is Location:
            check_location(field.name, value)
        elif field.type is float and not 0 <= value <= 1:
            raise InvalidInput(f"{field.name} must be between 0 and 1")
        elif field.type in (list, dict):
            texts = [*value, *value.values()] if field.type is dict else value
            _check_entries(field.name, len(value), texts)
    if place.merged_into:
        check_id("merged_into", place.merged_into)
        if place.merged_into == place.place_id:
            raise InvalidInput("merged_into must name another place")
    if place.HasField("update_time"):
        check_past_time("update_time", place.update_time, received)
    if cleared := place.clear_fields:
        empty = [f.name for f in PLACE_FIELDS if f.can_be_cleared and f not in values]
        if len(set(empty).intersection(cleared)) != len(cleared):
            raise InvalidInput(
                f"clear_fields may name, once each, what is left empty: {', '.join(empty)}"
            )
    if not (values or cleared):
        raise InvalidInput("location is required, unless the update gives some other field")


def _check_entries(field: str, count: int, texts: Sequence[str]) -> None:
    if count > MAX_ENTRIES:
        raise InvalidInput(f"{field} has {count} entries, and the limit is {MAX_ENTRIES}")
    check_text(f"an entry of {field}", max(texts, key=len))
    check_text(field, "".join(texts), MAX_ENTRIES_LENGTH)


def check_observation(observation: WeatherObservation, received: int) -> None:
    check_past_time("event_time", observation.event_time, received)
    if not observation.HasField("location"):
        raise InvalidInput("location is required")
    check_location("location", observation.location)
    check_condition("condition", observation.condition)


def check_user_hash(
    item: Deletion | DateCutoff | EventDeletion | UserMerge | Erasure | ServedList, received: int
) -> None:
    if len(item.user_hash) != 16:
        raise InvalidInput("user_hash must be 16 bytes")


def check_date_cutoff(item: DateCutoff, received: int) -> None:
    check_user_hash(item, received)
    check_past_time("through_time", item.through_time, received)


def check_event_deletion(item: EventDeletion, received: int) -> None:
    check_user_hash(item, received)
    _check_kind_code(item.kind)
    if any(len(selector) != SELECTOR_BYTES for selector in item.selectors):
        raise InvalidInput(f"selectors must be {SELECTOR_BYTES} bytes each")


def _check_kind_code(code: int) -> None:
    if code > 2:
        raise InvalidInput("kind must be 0, 1 or 2")


def check_user_merge(merge: UserMerge, received: int) -> None:
    check_user_hash(merge, received)
    if len(merge.into_hash) != 16 or merge.into_hash == merge.user_hash:
        raise InvalidInput("into_hash must be the 16 bytes of another user")


def check_place_deletion(deletion: PlaceDeletion, received: int) -> None:
    check_id("place_id", deletion.place_id)


def check_ban(ban: PhraseBan, received: int) -> None:
    check_phrase(ban.text)


def check_erasure(erasure: Erasure, received: int) -> None:
    check_user_hash(erasure, received)
    if erasure.HasField("through_time"):
        check_past_time("through_time", erasure.through_time, received)
    for deletion in erasure.deletions:
        check_event_deletion(deletion, received)
    for event in erasure.kept:
        _check_archived(event, received)
    if not all(key.startswith((PLACE_PREFIX, PHRASE_PREFIX)) for key in erasure.crowd_keys):
        raise InvalidInput("crowd_keys must be those of places and phrases")


def _check_archived(event: ArchivedEvent, received: int) -> None:
    _check_kind_code(event.kind)
    is_query = event.kind == 1
    is_dated = 0 <= event.clock_skew < event.time <= received + CLOCK_TOLERANCE
    is_named = (
        kind_and_place(event.subject)[0] in INTERACTION_KINDS if event.kind == 2 else event.subject
    )
    if not (is_dated and is_named and len(event.location) == is_query * query_location.SIZE):
        raise InvalidInput("kept must hold events as the archive has them")


def check_served(served: ServedList, received: int) -> None:
    check_user_hash(served, received)
    check_past_time("serve_time", served.serve_time, received)
