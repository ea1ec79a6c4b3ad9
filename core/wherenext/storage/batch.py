"""What some records of the log, or some rows of the archive, hold. Users go by their hashes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from wherenext.domain.cutoff import NO_CUTOFF, Cutoff, owner
from wherenext.domain.events import Event
from wherenext.domain.kinds import EVENT_KINDS, EventKind
from wherenext.domain.phrases import Ban
from wherenext.domain.window import Window
from wherenext.v1.records_pb2 import DeadLetter, ServedList
from wherenext.v1.resources_pb2 import Place, WeatherObservation


@dataclass
class DecodedBatch:
    events: dict[EventKind, dict[bytes, list[Event]]] = field(
        default_factory=lambda: {kind: defaultdict(list) for kind in EVENT_KINDS}
    )
    places: list[tuple[Place, int]] = field(default_factory=list)  # with the time received
    weather: list[WeatherObservation] = field(default_factory=list)
    deletions: dict[bytes, Cutoff] = field(default_factory=dict)  # by user; merges too
    # Selectors with their times. Each time is kept, since a merge may part two of them.
    event_deletions: dict[EventKind, dict[bytes, set[tuple[bytes, int]]]] = field(
        default_factory=lambda: {kind: {} for kind in EVENT_KINDS}
    )
    place_deletions: dict[str, int] = field(default_factory=dict)  # each place's latest
    bans: dict[str, Ban] = field(default_factory=dict)  # by folded text
    # For each user, the keys of the places and phrases that must count them afresh, or not at all.
    recounted: dict[bytes, set[bytes]] = field(default_factory=lambda: defaultdict(set))
    # What a window is given that is no news to the archive: by a merged user, or by the trainer.
    inherited: dict[EventKind, dict[bytes, Window]] = field(
        default_factory=lambda: {kind: defaultdict(Window) for kind in EVENT_KINDS}
    )
    served: list[ServedList] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)

    def users(self, kind: EventKind) -> set[bytes]:
        """Those whose window of that kind it may change."""
        return {
            *self.events[kind],
            *self.deletions,
            *self.event_deletions[kind],
            *self.inherited[kind],
        }

    def has_only_events(self, kind: EventKind, user: bytes) -> bool:
        return not (
            user in self.deletions
            or user in self.event_deletions[kind]
            or user in self.inherited[kind]
        )

    def news(self, kind: EventKind, user: bytes) -> Window:
        """All that it has for one window."""
        inherited = self.inherited[kind].get(user) or Window()
        return Window(
            events=self.events[kind].get(user, []) + inherited.events,
            remembered=inherited.remembered,
            cutoff=self.deletions.get(user, NO_CUTOFF),
            deletions=dict(sorted(self.event_deletions[kind].get(user, ()))),
        )

    def add_bequests(
        self,
        kind: EventKind,
        cutoff: Cutoff,
        windows: Sequence[Window],
        deletions: Iterable[tuple[bytes, int]],
    ) -> None:
        """Takes what one user's merges give to others, from their windows and deletions."""
        inherited = self.inherited[kind]
        for window in windows:
            for event in window.events:
                if heir := cutoff.heir(event.known_since):
                    inherited[heir].events.append(event)
            for time, subject, *_ in window.traces():
                if heir := cutoff.heir(time):
                    remembered = inherited[heir].remembered
                    remembered[subject] = max(time, remembered.get(subject, 0))
        for selector, time in deletions:
            if heir := cutoff.heir(time):
                self.add_event_deletions(kind, heir, [(selector, time)])

    def add_deletion(self, user: bytes, cutoff: Cutoff) -> None:
        self.deletions[user] = cutoff.joined(self.deletions.get(user, NO_CUTOFF))

    def add_event_deletions(
        self, kind: EventKind, user: bytes, deletions: Collection[tuple[bytes, int]]
    ) -> None:
        if deletions:
            self.event_deletions[kind].setdefault(user, set()).update(deletions)

    def add_place_deletion(self, place_id: str, time: int) -> None:
        self.place_deletions[place_id] = max(time, self.place_deletions.get(place_id, 0))

    def add_ban(self, folded: str, ban: Ban) -> None:
        self.bans[folded] = max(ban, self.bans.get(folded, ban))

    def add_removals(self, other: "DecodedBatch") -> None:
        """Its deletions of every sort, its merges and its bans."""
        for user, cutoff in other.deletions.items():
            self.add_deletion(user, cutoff)
        for kind, by_user in other.event_deletions.items():
            for user, deletions in by_user.items():
                self.add_event_deletions(kind, user, deletions)
        for place_id, time in other.place_deletions.items():
            self.add_place_deletion(place_id, time)
        for folded, ban in other.bans.items():
            self.add_ban(folded, ban)

    def follow_merges(self, cutoffs: Mapping[bytes, Cutoff]) -> None:
        """Puts each event, and each deletion of events, under the user whose it is by now."""
        for kind in EVENT_KINDS:
            events, deletions = self.events[kind], self.event_deletions[kind]
            for user in [u for u in {*events, *deletions} if cutoffs.get(u, NO_CUTOFF).merges]:
                for event in events.pop(user, ()):
                    events[owner(cutoffs, user, event.known_since)].append(event)
                for selector, time in deletions.pop(user, ()):
                    self.add_event_deletions(kind, owner(cutoffs, user, time), [(selector, time)])

    def kept(self, kind: EventKind, user: bytes, events: list[Event]) -> list[Event]:
        """Those of the user's events that its deletions leave."""
        if self.has_only_events(kind, user):
            return events
        removals = self.news(kind, user)
        removals.cutoff = removals.cutoff.having_dropped(events)
        return [event for event in events if not removals.drops(event, kind.subject)]
