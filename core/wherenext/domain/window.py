"""A user's last 100 check-ins or queries.

A window depends only on the set of events merged into it, never on their order or on repeats.
That is what makes at-least-once delivery and competing workers harmless.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import NamedTuple, Self

import numpy as np

from wherenext.common import clock
from wherenext.domain import query_location, unverified
from wherenext.domain.codec import new_stored, parse_stored
from wherenext.errors import Damaged
from wherenext.v1.resources_pb2 import CheckIn, Query
from wherenext.v1.state_pb2 import StoredWindow

WINDOW_SIZE = 100
# The most recent distinct subjects are kept even after their events have left the window, and so
# are as many verified ones: a user's own token must not push out the check-in that opens a home.
REMEMBERED = 64
_SLOT_NUMBERS = bytes(range(256))


class Event(NamedTuple):
    """A check-in or a query. Tuple order is the window's order."""

    time: int
    subject: str  # the place id or the query's text; see wherenext.domain.unverified
    event_id: str = ""
    location: bytes = b""  # a query's location and route
    clock_skew: int = 0  # how far it was dated ahead of its receipt

    @classmethod
    def of_check_in(cls, check_in: CheckIn, received: int) -> Self:
        time = clock.micros(check_in.event_time)
        return cls(time, check_in.place_id, check_in.event_id, b"", max(time - received, 0))

    @classmethod
    def of_query(cls, query: Query, received: int) -> Self:
        time = clock.micros(query.event_time)
        return cls(
            time, query.text, query.event_id, query_location.pack(query), max(time - received, 0)
        )

    def as_check_in(self, user_id: str) -> CheckIn:
        return CheckIn(
            event_id=self.event_id,
            user_id=user_id,
            place_id=unverified.unmarked(self.subject),
            event_time=clock.timestamp(self.time),
        )

    def as_query(self, user_id: str) -> Query:
        query = Query(
            event_id=self.event_id,
            user_id=user_id,
            text=unverified.unmarked(self.subject),
            event_time=clock.timestamp(self.time),
        )
        query_location.unpack_into(query, self.location)
        return query

    def as_unverified(self) -> Self:
        return self._replace(subject=unverified.MARK + self.subject)


class Cutoff(NamedTuple):
    """Which of a user's events are erased."""

    deletion: int = 0  # those that were received or dated up to this time
    # Those dated up to the newest one that the deletion dropped. A phone with a fast clock may send
    # that one again, and the copy is both dated and received after the deletion.
    dropped_through: int = 0

    @classmethod
    def of(cls, stored: StoredWindow) -> Self:
        return cls(stored.deletion_micros, stored.dropped_through_micros)

    @property
    def last_date(self) -> int:
        return max(self)

    def drops(self, event: Event) -> bool:
        return event.time <= self.dropped_through or event.time - event.clock_skew <= self.deletion

    def joined(self, other: "Cutoff") -> "Cutoff":
        deletion = max(self.deletion, other.deletion)
        last_date = max(self.last_date, other.last_date)
        return Cutoff(deletion, last_date if last_date > deletion else 0)

    def having_dropped(self, events: Iterable[Event]) -> "Cutoff":
        return self.joined(Cutoff(0, max((e.time for e in events if self.drops(e)), default=0)))


NO_CUTOFF = Cutoff()


def user_hash(user_id: str) -> bytes:
    return hashlib.sha256(user_id.encode()).digest()[:16]


def in_order(events: Iterable[Event]) -> list[Event]:
    """Each event once, newest first. Of two that share an id, the later one stands."""
    distinct: dict[object, Event] = {}
    # Of an event's copies, a verified one comes first, and then the one received first.
    for event in sorted(events, reverse=True):
        identity = event.event_id or (
            event.time,
            unverified.unmarked(event.subject),
            event.location,
        )
        distinct.setdefault(identity, event)
    return list(distinct.values())


def still_remembered(subjects: Sequence[str], present: int) -> list[str]:
    """`subjects` are most recent first, and the first `present` have an event in the window."""
    verified = set(islice(filter(unverified.is_verified, subjects), REMEMBERED))
    return [
        subject
        for position, subject in enumerate(subjects[present:], present)
        if position < REMEMBERED or subject in verified
    ]


@dataclass(slots=True)
class Window:
    events: list[Event] = field(default_factory=list)  # newest first
    remembered: dict[str, int] = field(default_factory=dict)  # beyond `events`: the latest time
    cutoff: Cutoff = NO_CUTOFF

    def merged(self, events: Iterable[Event], cutoff: Cutoff = NO_CUTOFF) -> "Window":
        offered, cutoff = [*self.events, *events], self.cutoff.joined(cutoff)
        if last_date := cutoff.last_date:
            last_date = (cutoff := cutoff.having_dropped(offered)).last_date
            offered = [event for event in offered if event.time > last_date]
        ordered = in_order(offered)
        kept = ordered[:WINDOW_SIZE]

        older = {subject: time for subject, time in self.remembered.items() if time > last_date}
        for event in ordered[WINDOW_SIZE:]:
            older[event.subject] = max(event.time, older.get(event.subject, 0))
        present = {event.subject for event in kept}
        newest = sorted(((t, s) for s, t in older.items() if s not in present), reverse=True)
        remembered = still_remembered([*present, *(s for _, s in newest)], len(present))
        return Window(kept, {subject: older[subject] for subject in remembered}, cutoff)

    def subjects(self) -> dict[str, int]:
        """Each distinct subject's latest time, most recent first."""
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
            subject_times=np.array(list(latest.values()), "<i8").tobytes(),
        )
        if self.events:
            times, subjects, event_ids, locations, skews = zip(*self.events, strict=True)
            slot_of = {subject: slot for slot, subject in enumerate(latest)}
            stored.slots = bytes(map(slot_of.__getitem__, subjects))
            stored.times = np.array(times, "<i8").tobytes()
            if any(event_ids):
                stored.event_ids.extend(event_ids)
            stored.details = b"".join(locations)
            if any(skews):
                stored.lead_micros.extend(skews)
        return stored.SerializeToString()

    @classmethod
    def decode(cls, value: bytes | None) -> Self:
        stored = parse_window(value)
        subjects = list(stored.subjects)
        columns = zip(
            np.frombuffer(stored.times, "<i8").tolist(),
            map(subjects.__getitem__, stored.slots),
            stored.event_ids or repeat(""),
            query_location.split(stored.details) or repeat(b""),
            stored.lead_micros or repeat(0),
            strict=False,
        )
        beyond = max(stored.slots, default=-1) + 1
        times = np.frombuffer(stored.subject_times, "<i8")[beyond:].tolist()
        remembered = dict(zip(subjects[beyond:], times, strict=True))
        return cls(list(map(Event._make, columns)), remembered, Cutoff.of(stored))


def parse_window(value: bytes | None) -> StoredWindow:
    """Also checks that the columns agree, since a value that is cut short may still parse."""
    stored = parse_stored(StoredWindow, value)
    slots, subjects = stored.slots, len(stored.subjects)
    if (
        len(stored.times) != 8 * len(slots)
        or len(stored.subject_times) != 8 * subjects
        or len(stored.details) not in (0, query_location.SIZE * len(slots))
        or bool(subjects) != bool(slots)
        or slots.translate(None, _SLOT_NUMBERS[:subjects])  # one that has no subject
    ):
        raise Damaged("a window is damaged")
    return stored
