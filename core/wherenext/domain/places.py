"""A place in the store, and how its updates merge.

Dated updates and files' undated rows are merged apart, and `current` combines the two. A file's
date says only when it was last saved or copied, so its rows must not undo what came in between.
"""

import math
from collections.abc import Iterable
from itertools import chain, repeat

from wherenext.common import clock, geo
from wherenext.domain import streaks, unverified
from wherenext.domain.codec import new_stored, parse_stored
from wherenext.domain.keys import PLACE_PREFIX
from wherenext.domain.place_fields import (
    FIELD_NUMBERS,
    PLACE_FIELDS,
    comparable,
    copy_field,
    given_fields,
)
from wherenext.domain.visibility import is_lived_in
from wherenext.v1.resources_pb2 import Location, Place
from wherenext.v1.state_pb2 import StoredPlace

MOVE_KM = 0.2  # a shorter step only corrects the pin


def place_key(place_id: str) -> bytes:
    return PLACE_PREFIX + place_id.encode()


def place_id_at(key: bytes) -> str:
    return key.removeprefix(PLACE_PREFIX).decode()


def counted_under_place(subject: str) -> dict[bytes, str]:
    """The id of the place whose visitors a check-in adds to, by its key in the store."""
    place_id = unverified.unmarked(subject)
    return {place_key(place_id): place_id}


def parse_place(value: bytes | None) -> StoredPlace:
    return parse_stored(StoredPlace, value)


def current(stored: StoredPlace) -> Place:
    """The place as it stands. It has no location until one is published, or after a deletion."""
    if not (stored.set_micros and stored.undated_streaks):
        return stored.place if stored.set_micros else stored.undated_place
    place = Place()
    place.CopyFrom(stored.place)
    times = chain(stored.set_micros, repeat(0))  # a field may be newer than the stored value
    for field, time, streak in zip(PLACE_FIELDS, times, stored.undated_streaks, strict=False):
        is_flagged = field.type is bool and getattr(place, field.name)
        if streak.first_micros > time and not is_flagged:
            copy_field(field, stored.undated_place, place)
    # A file that makes a place public without knowing that it is a home has not judged it.
    is_files_word = not (place.private or stored.place.HasField("private"))
    if is_files_word and is_lived_in(place) and not is_lived_in(stored.undated_place):
        place.ClearField("private")
    return place


def moved_time(stored: StoredPlace) -> int:
    """When it last moved by over MOVE_KM or was deleted, or else 0."""
    return max(stored.stay.first_micros if stored.stay.other_micros else 0, stored.deletion_micros)


def is_listed(stored: StoredPlace) -> bool:
    """Whether visits to it count for a place of the catalogue."""
    place = current(stored)
    return place.HasField("location") or bool(place.merged_into)


def are_near(one: Location, other: Location) -> bool:
    return math.dist(_position(one), _position(other)) <= MOVE_KM


def update_time(update: Place, received: int) -> int:
    """Never after its receipt, or a fast clock would make the next updates lose."""
    if update.HasField("update_time"):
        return min(clock.micros(update.update_time), received)
    return received


def is_erased_by(deletion: int, update: Place, received: int) -> bool:
    return bool(deletion) and (update.undated or update_time(update, received) <= deletion)


def apply_update(stored: StoredPlace, update: Place, received: int) -> None:
    """Each field's newest update wins, so the order of arrival does not matter."""
    if is_erased_by(stored.deletion_micros, update, received):
        return
    time, before = update_time(update, received), _position(current(stored).location)
    merge = _merge_undated if update.undated else _merge_dated
    (stored.undated_place if update.undated else stored.place).place_id = update.place_id
    for field in given_fields(update):
        is_news = merge(stored, index := FIELD_NUMBERS[field.name], update, time)
        if field.type is Location:
            _note_step(stored, index, before)
            if is_news:
                _note_sighting(stored, update.location, time)


def apply_deletion(stored: StoredPlace, time: int) -> None:
    """Leaves only the time, the ids of its duplicates, and whatever was set after it."""
    if time <= stored.deletion_micros:
        return
    later = [
        (update, at) for update, at in as_updates(stored) if not is_erased_by(time, update, at)
    ]
    stored.CopyFrom(new_stored(StoredPlace, deletion_micros=time, duplicates=stored.duplicates))
    for update, at in later:
        apply_update(stored, update, at)


def note_duplicates(stored: StoredPlace, place_ids: Iterable[str]) -> None:
    stored.duplicates[:] = sorted({*stored.duplicates, *place_ids})


def as_updates(stored: StoredPlace) -> list[tuple[Place, int]]:
    """Updates, with their times, that set every field as it is stored."""
    firsts = [streak.first_micros for streak in stored.undated_streaks]
    updates: dict[tuple[bool, int], Place] = {}
    for is_undated, source, times in (
        (False, stored.place, list(stored.set_micros)),
        (True, stored.undated_place, firsts),
    ):
        for field, time in zip(PLACE_FIELDS, times, strict=False):
            if time:
                empty = Place(place_id=source.place_id, undated=is_undated)
                copy_field(field, source, update := updates.setdefault((is_undated, time), empty))
                if field not in given_fields(update):
                    update.clear_fields.append(field.name)
    return [(update, time) for (_, time), update in updates.items()]


def _merge_dated(stored: StoredPlace, index: int, update: Place, time: int) -> bool:
    field, times = PLACE_FIELDS[index], stored.set_micros
    times.extend([0] * (len(PLACE_FIELDS) - len(times)))
    # At equal times the greater value wins. For a flag that is true, which shows less.
    if (time, comparable(update, field)) > (times[index], comparable(stored.place, field)):
        times[index] = time
        copy_field(field, update, stored.place)
    return True


def _merge_undated(stored: StoredPlace, index: int, update: Place, time: int) -> bool:
    """False for a value that the rows have had already, which keeps its earlier time."""
    while len(stored.undated_streaks) <= index:
        stored.undated_streaks.add()
    field, streak = PLACE_FIELDS[index], stored.undated_streaks[index]
    given, held = comparable(update, field), comparable(stored.undated_place, field)
    if streak.first_micros and given == held:
        streaks.note_same(streak, time)
        return False
    if (time, given) > (streaks.last_time(streak), held):
        streaks.note_new(streak, time)
        copy_field(field, update, stored.undated_place)
    else:
        streaks.note_old(streak, time)
    return True


def _note_step(stored: StoredPlace, index: int, before: geo.Point) -> None:
    """A move is measured from the anchor too, so that many short steps add up to one."""
    location, stay = current(stored).location, stored.stay
    firsts = (streak.first_micros for streak in stored.undated_streaks[index : index + 1])
    since = max([*stored.set_micros[index : index + 1], *firsts])
    km = max(math.dist(_position(location), each) for each in (_position(stored.anchor), before))
    if stay.first_micros and km <= MOVE_KM:
        streaks.note_same(stay, since)
    else:
        streaks.note_new(stay, max(since, streaks.last_time(stay)))
        stored.anchor.latitude, stored.anchor.longitude = location.latitude, location.longitude


def _note_sighting(stored: StoredPlace, location: Location, time: int) -> None:
    """An update that came late leaves the location alone, but may show that the place has moved."""
    is_near = are_near(location, stored.anchor)
    (streaks.note_same if is_near else streaks.note_old)(stored.stay, time)


def _position(location: Location) -> geo.Point:
    return geo.point(location.latitude, location.longitude)
