"""How a batch changes who is counted behind each place, and when, or behind each phrase.

An unverified event counts only for a place that is already in the catalogue. So a user's token
can neither make anything public nor add a key to the store.
"""

from collections import defaultdict
from collections.abc import Iterable

from wherenext.common import clock
from wherenext.domain import distinct_users
from wherenext.domain.codec import encode_unless_empty
from wherenext.domain.events import Event
from wherenext.domain.phrases import parse_phrase
from wherenext.domain.places import is_listed, parse_place
from wherenext.domain.subjects import PHRASE, Subject
from wherenext.domain.unverified import is_verified
from wherenext.domain.visibility import is_visible
from wherenext.domain.window import Window
from wherenext.storage.store import Update, Write


class UserCountUpdates:
    """Users are held as the members of the sketches in distinct_users."""

    def __init__(self, about: Subject) -> None:
        self._about = about
        self._added: dict[bytes, list[tuple[int, Event]]] = defaultdict(list)  # by key in the store
        self._removed: dict[bytes, set[int]] = defaultdict(set)
        self._texts: dict[bytes, str] = {}
        self._counted_under: dict[str, dict[bytes, str]] = {}

    def add(self, user: bytes, events: Iterable[Event]) -> None:
        member = distinct_users.member_of(user)
        for event in events:
            if self._about.crowd(event.subject):
                for key in self._keys(event.subject):
                    self._added[key].append((member, event))

    def note_merge(
        self, user: bytes, before: Window, news: Window, after: Window, recounted: Iterable[bytes]
    ) -> None:
        """Adds the new events. Where any were dropped, counts the user afresh from what is left.

        `recounted` are keys from the trainer, which knows subjects that have left the window. They
        may be those of places and of phrases.
        """
        about, arrivals = self._about, news.events + news.traces()
        touched = {key for key in recounted if key.startswith(about.count_prefix)}
        if after.cutoff.last_date or after.deletions:
            # Dropped arrivals too: a crash may have come between their counts and their window.
            offered = (*before.events, *before.traces(), *arrivals)
            dropped = {event for event in offered if after.drops(event, about)}
            touched.update(key for event in dropped for key in self._keys(event.subject))
            arrivals = [event for event in arrivals if event not in dropped]
        self.add(user, arrivals)  # known ones too: a replay may be refilling the counts alone
        if touched:
            for key in touched:
                self._removed[key].add(distinct_users.member_of(user))
            left = after.events + after.traces()
            self.add(user, (e for e in left if not touched.isdisjoint(self._keys(e.subject))))

    def updates(self) -> dict[bytes, Update]:
        update = self._update_phrase if self._about is PHRASE else self._update_place
        return dict.fromkeys([*self._added, *self._removed], update)

    def _update_place(self, key: bytes, value: bytes | None) -> Write:
        stored = parse_place(value)
        listed, deletion = is_listed(stored), stored.deletion_micros
        added = {name: defaultdict[int, list[int]](list) for name in self._about.crowds}
        for member, (time, subject, *_) in self._added.get(key, ()):
            crowd = self._about.crowd(subject)
            if crowd and time > deletion and (listed or is_verified(subject)):
                added[crowd][member].append(time // clock.SECOND)
        for crowd, seconds in added.items():
            if seconds or key in self._removed:
                distinct_users.update(getattr(stored, crowd), seconds, self._removed.get(key, ()))
        return Write(key, value, encode_unless_empty(stored), publish_change=listed)

    def _update_phrase(self, key: bytes, value: bytes | None) -> Write:
        """The text is stored only while it is public. The key is its hash."""
        phrase = parse_phrase(value)
        was_public = bool(phrase.text)
        added = {member: () for member, _ in self._added.get(key, ())}
        distinct_users.update(phrase.crowd, added, self._removed.get(key, ()))
        is_public = is_visible(distinct_users.size(phrase.crowd))
        phrase.text = self._texts.get(key, phrase.text) if is_public else ""
        return Write(key, value, encode_unless_empty(phrase), was_public or is_public)

    def _keys(self, subject: str) -> dict[bytes, str]:
        if (counted := self._counted_under.get(subject)) is None:
            self._counted_under[subject] = counted = self._about.counted_under(subject)
            self._texts |= counted
        return counted
