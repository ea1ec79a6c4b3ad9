"""Adds a newest event to a stored window without decoding it, as nearly every live event allows.

It is only a shortcut for Window.merged, and a property test checks that both give the same bytes.
"""

import struct
from typing import Any

from wherenext.domain.window import REMEMBERED, WINDOW_SIZE, Event
from wherenext.v1.state_pb2 import StoredWindow

_TIME = struct.Struct("<q")
# A `bytes.translate` table for each slot: how slots are renumbered when it moves to the front.
_TO_FRONT = [bytes([*range(1, slot + 1), 0, *range(slot + 1, 256)]) for slot in range(256)]


def can_append(stored: StoredWindow, value: bytes, oldest_first: list[Event]) -> bool:
    """Whether all are new, and newer than the window. `value` is `stored` as bytes."""
    newest, ids = _TIME.unpack_from(stored.times)[0] if stored.times else 0, set()
    for event in oldest_first:
        if event.time <= newest or not event.survives(stored.deletion_micros):
            return False
        if event_id := event.event_id:
            if event_id in ids or (event_id.encode() in value and event_id in stored.event_ids):
                return False
            ids.add(event_id)
        newest = event.time
    return True


def append_event(stored: StoredWindow, event: Event) -> bool:
    """Returns whether the event's subject is new to the window."""
    subjects, time, latest = stored.subjects, _TIME.pack(event.time), stored.subject_times
    listed = subjects[:]
    try:
        slot = listed.index(event.subject)
    except ValueError:
        slot = len(listed)
    kept = min(len(stored.slots), WINDOW_SIZE - 1)
    if slot or not listed:
        del subjects[slot : slot + 1]
        subjects.insert(0, event.subject)
    stored.slots = slots = b"\0" + stored.slots[:kept].translate(_TO_FRONT[slot])
    room = len(subjects) if len(subjects) <= REMEMBERED else max(max(slots) + 1, REMEMBERED)
    del subjects[room:]
    stored.subject_times = (time + latest[: 8 * slot] + latest[8 * slot + 8 :])[: 8 * room]
    stored.times = time + stored.times[: 8 * kept]
    if event.location:
        stored.details = event.location + stored.details[: len(event.location) * kept]
    _push(stored.event_ids, event.event_id, kept)
    _push(stored.lead_micros, event.clock_skew, kept)
    return slot == len(listed)


def _push(column: Any, value: str | int, kept: int) -> None:
    """A column has one entry for each event, or no entries if all of them would be empty."""
    if column:
        del column[kept:]
        column.insert(0, value)
        if not (value or any(column)):
            del column[:]
    elif value:
        column.extend([value, *[type(value)()] * kept])
