"""The time up to which a user's events are no longer theirs: erased, or given to another user."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from wherenext.domain.events import Event
from wherenext.v1.state_pb2 import StoredWindow

MAX_HOPS = 8  # merges followed in a row. Only two that race can make a circle.


class Merge(NamedTuple):
    """The events from after `since`, up to `time`, belong to the user whose hash is `into`."""

    time: int
    into: bytes
    since: int


class Cutoff(NamedTuple):
    deletion: int = 0  # it drops the events that were received or dated up to this time
    # And those dated up to the newest one that the deletion dropped. A phone with a fast clock may
    # send that one again, and the copy is both dated and received after the deletion.
    dropped_through: int = 0
    merges: tuple[Merge, ...] = ()  # oldest first; they say who takes some of the dropped events

    @classmethod
    def of(cls, stored: StoredWindow) -> Self:
        merges = tuple(Merge(m.micros, m.into_hash, m.since_micros) for m in stored.merges)
        return cls(stored.deletion_micros, stored.dropped_through_micros, merges)

    @classmethod
    def of_merge(cls, merge: Merge) -> Self:
        return cls(merge.time, 0, (merge,))

    @property
    def last_date(self) -> int:
        return max(self.deletion, self.dropped_through)

    def drops(self, event: Event) -> bool:
        return event.time <= self.dropped_through or event.known_since <= self.deletion

    def heir(self, known_since: int) -> bytes | None:
        """Who takes an event with that `Event.known_since`, if anyone does."""
        return next((m.into for m in self.merges if m.since < known_since <= m.time), None)

    def joined(self, other: "Cutoff") -> "Cutoff":
        deletion = max(self.deletion, other.deletion)
        last_date = max(self.last_date, other.last_date)
        merges = tuple(sorted({*self.merges, *other.merges}))
        return Cutoff(deletion, last_date if last_date > deletion else 0, merges)

    def having_dropped(self, events: Iterable[Event]) -> "Cutoff":
        return self.joined(Cutoff(0, max((e.time for e in events if self.drops(e)), default=0)))


NO_CUTOFF = Cutoff()


def owner(cutoffs: Mapping[bytes, Cutoff], user: bytes, known_since: int) -> bytes:
    """Who has one of the user's events, after all merges. Their own cutoff may then drop it."""
    for _ in range(MAX_HOPS):
        user = cutoffs.get(user, NO_CUTOFF).heir(known_since) or user
    return user


def with_forebears(cutoffs: Mapping[bytes, Cutoff], users: Iterable[bytes]) -> set[bytes]:
    """The users, and all whose events may have come to them."""
    found = set(users)
    merges = [(user, merge.into) for user, cutoff in cutoffs.items() for merge in cutoff.merges]
    while more := {user for user, heir in merges if heir in found} - found:
        found |= more
    return found
