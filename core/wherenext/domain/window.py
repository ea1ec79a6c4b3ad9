"""A user's last 100 check-ins or queries.

A window depends only on the set of events merged into it, never on their order or on repeats.
That is what makes at-least-once delivery and competing workers harmless.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np

from wherenext.common import clock
from wherenext.domain import query_location, unverified
from wherenext.domain.codec import new_stored, parse_stored
from wherenext.v1.resources_pb2 import CheckIn, Query
from wherenext.v1.state_pb2 import StoredWindow

WINDOW_SIZE = 100
# The most recent distinct subjects are kept even after their events have left the window.
REMEMBERED = 64


class Event(NamedTuple):
    """A check-in or a query. Tuple order is the window's order."""

    time: int
    subject: str  # the place id (see wherenext.domain.unverified), or the query's text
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
            place_id=unverified.place_id_of(self.subject),
            event_time=clock.timestamp(self.time),
        )

    def as_query(self, user_id: str) -> Query:
        query = Query(
            event_id=self.event_id,
            user_id=user_id,
            text=self.subject,
            event_time=clock.timestamp(self.time),
        )
        query_location.unpack_into(query, self.location)
        return query

    def as_unverified(self) -> Self:
        return self._replace(subject=unverified.MARK + self.subject)

    def survives(self, deletion: int) -> bool:
        """A deletion drops what was dated or received before it."""
        return self.time - self.clock_skew > deletion


def user_hash(user_id: str) -> bytes:
    return hashlib.sha256(user_id.encode()).digest()[:16]


def in_order(events: Iterable[Event]) -> list[Event]:
    """Each event once, newest first. Of two that share an id, the later one stands."""
    distinct: dict[object, Event] = {}
    # Copies of one event differ only in `clock_skew`. The one received last is kept.
    for event in sorted(events, reverse=True):
        identity = event.event_id or event[:4]
        kept = distinct.get(identity)
        if kept is None or kept[:4] == event[:4]:
            distinct[identity] = event
    return list(distinct.values())


@dataclass(slots=True)
class Window:
    events: list[Event] = field(default_factory=list)  # newest first
    remembered: dict[str, int] = field(default_factory=dict)  # beyond `events`: the latest time
    deletion: int = 0

    def merged(self, events: Iterable[Event], deletion: int = 0) -> "Window":
        deletion = max(deletion, self.deletion)
        offered = [*self.events, *events]
        if deletion:
            offered = [event for event in offered if event.survives(deletion)]
        ordered = in_order(offered)
        kept = ordered[:WINDOW_SIZE]

        older = {subject: time for subject, time in self.remembered.items() if time > deletion}
        for event in ordered[WINDOW_SIZE:]:
            older[event.subject] = max(event.time, older.get(event.subject, 0))
        present = {event.subject for event in kept}
        newest = sorted(((t, s) for s, t in older.items() if s not in present), reverse=True)
        room = max(REMEMBERED - len(present), 0)
        return Window(kept, {subject: time for time, subject in newest[:room]}, deletion)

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
            deletion_micros=self.deletion,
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
        return cls(list(map(Event._make, columns)), remembered, stored.deletion_micros)


def parse_window(value: bytes | None) -> StoredWindow:
    return parse_stored(StoredWindow, value)
