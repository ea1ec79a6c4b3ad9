"""A check-in, a query or an interaction, in the one form that windows and the archive hold."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from wherenext.common import clock
from wherenext.domain import interactions, query_location, unverified
from wherenext.v1.resources_pb2 import CheckIn, Interaction, Query


class Event(NamedTuple):
    """Tuple order is the window's order."""

    time: int
    subject: str  # the place id or the query's text; see also `unverified` and `interactions`
    event_id: str = ""
    location: bytes = b""  # a query's location and route
    clock_skew: int = 0  # how far it was dated ahead of its receipt
    list_id: str = ""

    @classmethod
    def of_check_in(cls, check_in: CheckIn, received: int) -> Self:
        return cls._of(check_in, check_in.place_id, b"", received)

    @classmethod
    def of_query(cls, query: Query, received: int) -> Self:
        return cls._of(query, query.text, query_location.pack(query), received)

    @classmethod
    def of_interaction(cls, item: Interaction, received: int) -> Self:
        subject = interactions.subject_of(item.kind.lower(), item.place_id)
        return cls._of(item, subject, b"", received)

    @classmethod
    def _of(
        cls, item: CheckIn | Query | Interaction, subject: str, location: bytes, received: int
    ) -> Self:
        time = clock.micros(item.event_time)
        return cls(time, subject, item.event_id, location, max(time - received, 0), item.list_id)

    def as_check_in(self, user_id: str) -> CheckIn:
        return CheckIn(place_id=unverified.unmarked(self.subject), **self._fields_for(user_id))

    def as_query(self, user_id: str) -> Query:
        query = Query(text=unverified.unmarked(self.subject), **self._fields_for(user_id))
        query_location.unpack_into(query, self.location)
        return query

    def as_interaction(self, user_id: str) -> Interaction:
        kind, place_id = interactions.kind_and_place(self.subject)
        return Interaction(kind=kind, place_id=place_id, **self._fields_for(user_id))

    def _fields_for(self, user_id: str) -> dict[str, Any]:
        return {
            "event_id": self.event_id,
            "user_id": user_id,
            "event_time": clock.timestamp(self.time),
            "list_id": self.list_id,
        }

    def as_unverified(self) -> Self:
        return self._replace(subject=unverified.MARK + self.subject)

    @property
    def known_since(self) -> int:
        """Its own time or that of its receipt, whichever is earlier."""
        return self.time - self.clock_skew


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
