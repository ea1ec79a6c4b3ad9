"""How a batch changes the count of distinct users behind each place, or behind each phrase.

An unverified event counts only for a place that is already in the catalogue. So a user's token
can neither make anything public nor add a key to the store.
"""

from collections import defaultdict
from collections.abc import Iterable

from wherenext.domain import distinct_users
from wherenext.domain.codec import encode_unless_empty
from wherenext.domain.kinds import PLACE, Subject
from wherenext.domain.phrases import parse_phrase
from wherenext.domain.places import is_listed, parse_place
from wherenext.domain.unverified import is_verified
from wherenext.domain.visibility import is_visible
from wherenext.domain.window import Event, Window
from wherenext.storage.store import Update, Write
from wherenext.v1.state_pb2 import StoredCrowd

_Count = tuple[bytes, bool]  # its key in the store, and whether it is of verified users


class UserCountUpdates:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        # Members of the sketches in distinct_users. Each added one has its latest event's time.
        self._added: dict[_Count, dict[int, int]] = defaultdict(dict)
        self._removed: dict[_Count, set[int]] = defaultdict(set)
        self._texts: dict[bytes, str] = {}

    def add(self, user: bytes, events: Iterable[Event]) -> None:
        member = distinct_users.member_of(user)
        for subject, time in {event.subject: event.time for event in sorted(events)}.items():
            if (verified := is_verified(subject)) or self._subject is PLACE:
                self._texts |= (counted := self._subject.counted_under(subject))
                for key in counted:
                    self._added[key, verified][member] = time

    def note_merge(
        self,
        user: bytes,
        before: Window,
        events: list[Event],
        after: Window,
        erased_keys: Iterable[bytes],
    ) -> None:
        """Adds the user to the events' subjects, and removes them from deleted ones.

        `erased_keys` come from the trainer, which knows subjects that have left the window. They
        may be those of places and of phrases.
        """
        known, erased_through = before.subjects(), after.cutoff.last_date
        kept = [event for event in events if event.time > erased_through]
        self.add(user, kept)  # known subjects too: a replay may be refilling the counts alone
        if not erased_through:
            return
        # Dropped arrivals too: a crash may have come between their counts and their window.
        dated = [*known.items(), *((event.subject, event.time) for event in events)]
        touched = self._keys(subject for subject, time in dated if time <= erased_through)
        touched.update(key for key in erased_keys if key.startswith(self._subject.count_prefix))
        left = {*after.subjects(), *(event.subject for event in kept)}
        for verified in (True, False):
            for key in touched - self._keys(s for s in left if is_verified(s) == verified):
                self._removed[key, verified].add(distinct_users.member_of(user))

    def updates(self) -> dict[bytes, Update]:
        update = self._update_place if self._subject is PLACE else self._update_phrase
        return {key: update for key, _ in (*self._added, *self._removed)}

    def _update_place(self, key: bytes, value: bytes | None) -> Write:
        stored = parse_place(value)
        self._update_crowd(stored.crowd, (key, True), stored.deletion_micros)
        if listed := is_listed(stored):
            self._update_crowd(stored.unverified_crowd, (key, False), stored.deletion_micros)
        return Write(key, value, encode_unless_empty(stored), publish_change=listed)

    def _update_phrase(self, key: bytes, value: bytes | None) -> Write:
        """The text is stored only while it is public. The key is its hash."""
        phrase = parse_phrase(value)
        was_public = bool(phrase.text)
        self._update_crowd(phrase.crowd, (key, True))
        is_public = is_visible(distinct_users.size(phrase.crowd))
        phrase.text = self._texts.get(key, phrase.text) if is_public else ""
        return Write(key, value, encode_unless_empty(phrase), was_public or is_public)

    def _update_crowd(self, crowd: StoredCrowd, count: _Count, deletion: int = 0) -> None:
        if count in self._added or count in self._removed:
            added = (member for member, time in self._added[count].items() if time > deletion)
            distinct_users.update(crowd, added, self._removed[count])

    def _keys(self, subjects: Iterable[str]) -> set[bytes]:
        return {key for subject in subjects for key in self._subject.counted_under(subject)}
