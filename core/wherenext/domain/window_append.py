"""Adds a newest event to a stored window without decoding it, as nearly every live event allows.

It is only a shortcut for Window.merged, and a property test checks that both give the same bytes.
"""

import struct
from typing import Any

from wherenext.domain.unverified import MARK
from wherenext.domain.window import REMEMBERED, WINDOW_SIZE, Cutoff, Event, still_remembered
from wherenext.v1.state_pb2 import StoredWindow

_TIME = struct.Struct("<q")
# A `bytes.translate` table for each slot: how slots are renumbered when it moves to the front.
_TO_FRONT = [bytes([*range(1, slot + 1), 0, *range(slot + 1, 256)]) for slot in range(256)]


def can_append(stored: StoredWindow, value: bytes, oldest_first: list[Event]) -> bool:
    """Whether all are new, and newer than the window. `value` is `stored` as bytes."""
    newest, ids = _TIME.unpack_from(stored.times)[0] if stored.times else 0, set()
    cutoff = Cutoff.of(stored) if stored.deletion_micros or stored.dropped_through_micros else None
    for event in oldest_first:
        if event.time <= newest or (cutoff and cutoff.drops(event)):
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
    stored.subject_times = time + latest[: 8 * slot] + latest[8 * slot + 8 :]
    if len(subjects) > REMEMBERED:
        _forget_subjects(stored, max(slots) + 1, has_marks=min(event.subject, *listed)[0] == MARK)
    stored.times = time + stored.times[: 8 * kept]
    if event.location:
        stored.details = event.location + stored.details[: len(event.location) * kept]
    _push(stored.event_ids, event.event_id, kept)
    _push(stored.lead_micros, event.clock_skew, kept)
    return slot == len(listed)


def _forget_subjects(stored: StoredWindow, present: int, has_marks: bool) -> None:
    subjects, latest, room = stored.subjects, stored.subject_times, max(present, REMEMBERED)
    beyond, times = subjects[room:], latest[: 8 * room]
    kept = still_remembered(subjects[:], room) if has_marks else ()
    del subjects[room:]
    for subject in kept:
        subjects.append(subject)
        times += latest[8 * (room + beyond.index(subject)) :][:8]
    stored.subject_times = times


def _push(column: Any, value: str | int, kept: int) -> None:
    """A column has one entry for each event, or no entries if all of them would be empty."""
    if column:
        del column[kept:]
        column.insert(0, value)
        if not (value or any(column)):
            del column[:]
    elif value:
        column.extend([value, *[type(value)()] * kept])
