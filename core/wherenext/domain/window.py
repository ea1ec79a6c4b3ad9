"""A user's last 100 events of one kind, and what is remembered of those before.

A window depends only on the set of events merged into it, never on their order or on repeats.
That is what makes at-least-once delivery and competing workers harmless.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Self

import numpy as np

from wherenext.domain import event_deletions, query_location, unverified
from wherenext.domain.codec import new_stored, parse_stored
from wherenext.domain.cutoff import NO_CUTOFF, Cutoff
from wherenext.domain.event_deletions import is_deleted
from wherenext.domain.events import Event, in_order
from wherenext.domain.subjects import PLACE, Subject
from wherenext.errors import Damaged
from wherenext.v1.state_pb2 import StoredWindow

WINDOW_SIZE = 100
# The most recent distinct subjects are kept even after their events have left the window, and so
# are as many verified ones: a user's own token must not push out the check-in that opens a home.
REMEMBERED = 64
OLDER = 2000  # further subjects of each `Subject.lasting_group`, which no model reads
_SLOT_NUMBERS = bytes(range(256))


def user_hash(user_id: str) -> bytes:
    return hashlib.sha256(user_id.encode()).digest()[:16]


def still_remembered(subjects: Sequence[str], present: int) -> list[str]:
    """`subjects` are most recent first, and the first `present` have an event in the window."""
    verified = set(islice(filter(unverified.is_verified, subjects), REMEMBERED))
    return [
        subject
        for position, subject in enumerate(subjects[present:], present)
        if position < REMEMBERED or subject in verified
    ]


def still_older(times: Mapping[str, int], about: Subject) -> dict[str, int]:
    """Of subjects that are no longer remembered, those that last, most recent first."""
    counts: Counter[object] = Counter()
    kept = {}
    for subject in _most_recent_first(times):
        if (group := about.lasting_group(subject)) is not None and counts[group] < OLDER:
            counts[group] += 1
            kept[subject] = times[subject]
    return kept


def _most_recent_first(times: Mapping[str, int]) -> list[str]:
    return [subject for _, subject in sorted(zip(times.values(), times, strict=True), reverse=True)]


@dataclass(slots=True)
class Window:
    events: list[Event] = field(default_factory=list)  # newest first
    remembered: dict[str, int] = field(default_factory=dict)  # beyond `events`: the latest time
    cutoff: Cutoff = NO_CUTOFF
    older: dict[str, int] = field(default_factory=dict)  # beyond `remembered`
    deletions: dict[bytes, int] = field(default_factory=dict)  # see event_deletions

    def merged(
        self, events: Iterable[Event], cutoff: Cutoff = NO_CUTOFF, about: Subject = PLACE
    ) -> "Window":
        return self.joined(Window(list(events), cutoff=cutoff), about)

    def joined(self, other: "Window", about: Subject) -> "Window":
        """`other` may have any number of events, in any order."""
        offered, cutoff = [*self.events, *other.events], self.cutoff.joined(other.cutoff)
        traces = [*self.traces(), *other.traces()]
        deletions = event_deletions.joined(self.deletions, other.deletions)
        if cutoff.last_date:
            cutoff = cutoff.having_dropped(offered)
            deletions = {each: time for each, time in deletions.items() if time > cutoff.deletion}
        result = Window(cutoff=cutoff, deletions=deletions)
        if cutoff.last_date or deletions:
            offered = [event for event in offered if not result.drops(event, about)]
            traces = [event for event in traces if not result.drops(event, about)]
        ordered, beyond = in_order(offered), {each.subject: each.time for each in sorted(traces)}
        if beyond:  # where a deletion has made room, an old event must not hide a newer trace
            latest = {each.subject: each.time for each in reversed(ordered)}
            ordered = [e for e in ordered if latest[e.subject] >= beyond.get(e.subject, 0)]
        result.events = ordered[:WINDOW_SIZE]

        present = {event.subject for event in result.events}
        beyond |= {event.subject: event.time for event in reversed(ordered[WINDOW_SIZE:])}
        beyond = {subject: time for subject, time in beyond.items() if subject not in present}
        remembered = still_remembered([*present, *_most_recent_first(beyond)], len(present))
        result.remembered = {subject: beyond.pop(subject) for subject in remembered}
        result.older = still_older(beyond, about)
        return result

    def drops(self, event: Event, about: Subject) -> bool:
        return self.cutoff.drops(event) or is_deleted(self.deletions, about, event)

    def traces(self) -> list[Event]:
        """What is known of the latest event with each subject that has left `events`."""
        return [Event(time, subject) for subject, time in (self.remembered | self.older).items()]

    def subjects(self) -> dict[str, int]:
        """Each distinct subject's latest time, most recent first, without the older ones."""
        latest: dict[str, int] = {}
        for event in self.events:
            latest.setdefault(event.subject, event.time)
        return latest | self.remembered

    def encode(self) -> bytes:
        latest = self.subjects()
        stored = new_stored(
            StoredWindow,
            deletion_micros=self.cutoff.deletion,
            dropped_through_micros=self.cutoff.dropped_through,
            subjects=latest,
            subject_times=_packed(latest.values()),
            event_deletions=event_deletions.encode(self.deletions),
        )
        set_older(stored, self.older)
        for merge in self.cutoff.merges:
            stored.merges.add(micros=merge.time, into_hash=merge.into, since_micros=merge.since)
        if self.events:
            times, subjects, event_ids, locations, skews, list_ids = zip(*self.events, strict=True)
            slot_of = {subject: slot for slot, subject in enumerate(latest)}
            stored.slots = bytes(map(slot_of.__getitem__, subjects))
            stored.times, stored.details = _packed(times), b"".join(locations)
            stored.event_ids.extend(event_ids if any(event_ids) else ())
            stored.lead_micros.extend(skews if any(skews) else ())
            stored.list_ids.extend(list_ids if any(list_ids) else ())
        return stored.SerializeToString()

    @classmethod
    def decode(cls, value: bytes | None) -> Self:
        stored = parse_window(value)
        subjects = list(stored.subjects)
        columns = zip(
            _unpacked(stored.times),
            map(subjects.__getitem__, stored.slots),
            stored.event_ids or repeat(""),
            query_location.split(stored.details) or repeat(b""),
            stored.lead_micros or repeat(0),
            stored.list_ids or repeat(""),
            strict=False,
        )
        beyond = max(stored.slots, default=-1) + 1
        times = _unpacked(stored.subject_times[8 * beyond :])
        return cls(
            list(map(Event._make, columns)),
            dict(zip(subjects[beyond:], times, strict=True)),
            Cutoff.of(stored),
            older_of(stored),
            event_deletions.decode(stored.event_deletions),
        )


def older_of(stored: StoredWindow) -> dict[str, int]:
    return dict(zip(stored.older_subjects[:], _unpacked(stored.older_times), strict=True))


def set_older(stored: StoredWindow, older: Mapping[str, int]) -> None:
    del stored.older_subjects[:]
    stored.older_subjects.extend(older)
    stored.older_times = _packed(older.values())


def _packed(times: Iterable[int]) -> bytes:
    return np.array(list(times), "<i8").tobytes()


def _unpacked(times: bytes) -> list[int]:
    unpacked: list[int] = np.frombuffer(times, "<i8").tolist()
    return unpacked


def parse_window(value: bytes | None) -> StoredWindow:
    """Also checks that the columns agree, since a value that is cut short may still parse."""
    stored = parse_stored(StoredWindow, value)
    slots, subjects = stored.slots, len(stored.subjects)
    if (
        len(stored.times) != 8 * len(slots)
        or len(stored.subject_times) != 8 * subjects
        or len(stored.details) not in (0, query_location.SIZE * len(slots))
        or len(stored.older_times) != 8 * len(stored.older_subjects)
        or (subjects and not slots and not stored.event_deletions)
        or slots.translate(None, _SLOT_NUMBERS[:subjects])  # one that has no subject
    ):
        raise Damaged("a window is damaged")
    return stored
