"""Adds a newest event to a stored window without decoding it, as nearly every live event allows.

It is only a shortcut for Window.merged, and a property test checks that both give the same bytes.
"""

import struct
from typing import Any

from wherenext.domain import event_deletions
from wherenext.domain.cutoff import Cutoff
from wherenext.domain.events import Event
from wherenext.domain.subjects import Subject
from wherenext.domain.unverified import MARK
from wherenext.domain.window import (
    OLDER,
    REMEMBERED,
    WINDOW_SIZE,
    older_of,
    set_older,
    still_older,
    still_remembered,
)
from wherenext.v1.state_pb2 import StoredWindow

_TIME = struct.Struct("<q")
# A `bytes.translate` table for each slot: how slots are renumbered when it moves to the front.
_TO_FRONT = [bytes([*range(1, slot + 1), 0, *range(slot + 1, 256)]) for slot in range(256)]


def can_append(
    stored: StoredWindow, value: bytes, oldest_first: list[Event], about: Subject
) -> bool:
    """Whether all are new, and newer than the window. `value` is `stored` as bytes."""
    newest, ids = _TIME.unpack_from(stored.subject_times)[0] if stored.subjects else 0, set()
    cutoff = Cutoff.of(stored) if stored.deletion_micros or stored.dropped_through_micros else None
    deletions = event_deletions.decode(packed) if (packed := stored.event_deletions) else None
    for event in oldest_first:
        if event.time <= newest or (cutoff and cutoff.drops(event)):
            return False
        if deletions and event_deletions.is_deleted(deletions, about, event):
            return False
        if event_id := event.event_id:
            if event_id in ids or (event_id.encode() in value and event_id in stored.event_ids):
                return False
            ids.add(event_id)
        newest = event.time
    return True


def append_event(stored: StoredWindow, event: Event, about: Subject) -> bool:
    """Returns whether the event's subject is new to `stored.subjects`."""
    subjects, time, latest = stored.subjects, _TIME.pack(event.time), stored.subject_times
    listed = subjects[:]
    try:
        slot = listed.index(event.subject)
    except ValueError:
        slot = len(listed)
        _leave_older(stored, event.subject)
    kept = min(len(stored.slots), WINDOW_SIZE - 1)
    if slot or not listed:
        del subjects[slot : slot + 1]
        subjects.insert(0, event.subject)
    stored.slots = slots = b"\0" + stored.slots[:kept].translate(_TO_FRONT[slot])
    stored.subject_times = time + latest[: 8 * slot] + latest[8 * slot + 8 :]
    if len(subjects) > REMEMBERED and len(subjects) > (present := max(slots) + 1):
        _forget_subjects(stored, present, about, has_marks=min(event.subject, *listed)[0] == MARK)
    stored.times = time + stored.times[: 8 * kept]
    if event.location:
        stored.details = event.location + stored.details[: len(event.location) * kept]
    _push(stored.event_ids, event.event_id, kept)
    _push(stored.lead_micros, event.clock_skew, kept)
    _push(stored.list_ids, event.list_id, kept)
    return slot == len(listed)


def _forget_subjects(stored: StoredWindow, present: int, about: Subject, has_marks: bool) -> None:
    subjects, latest, room = stored.subjects, stored.subject_times, max(present, REMEMBERED)
    kept = still_remembered(subjects[:], room) if has_marks else ()
    beyond, times = subjects[room:], latest[: 8 * room]
    del subjects[room:]
    for subject, (time,) in zip(beyond, _TIME.iter_unpack(latest[8 * room :]), strict=True):
        if subject in kept:
            subjects.append(subject)
            times += _TIME.pack(time)
        elif about.lasting_group(subject) is not None:
            _join_older(stored, subject, time, about)
    stored.subject_times = times


def _join_older(stored: StoredWindow, subject: str, time: int, about: Subject) -> None:
    times = stored.older_times
    if len(times) < 8 * OLDER and (not times or time > _TIME.unpack_from(times)[0]):
        stored.older_subjects.insert(0, subject)
        stored.older_times = _TIME.pack(time) + times
    else:
        set_older(stored, still_older(older_of(stored) | {subject: time}, about))


def _leave_older(stored: StoredWindow, subject: str) -> None:
    if (times := stored.older_times) and subject in (older := stored.older_subjects[:]):
        del stored.older_subjects[index := older.index(subject)]
        stored.older_times = times[: 8 * index] + times[8 * index + 8 :]


def _push(column: Any, value: str | int, kept: int) -> None:
    """A column has one entry for each event, or no entries if all of them would be empty."""
    if column:
        del column[kept:]
        column.insert(0, value)
        if not (value or any(column)):
            del column[:]
    elif value:
        column.extend([value, *[type(value)()] * kept])
