"""How a batch changes the count of distinct users behind each place, or behind each phrase."""

from collections import defaultdict
from collections.abc import Iterable

from wherenext.domain import distinct_users
from wherenext.domain.kinds import PLACE, Subject
from wherenext.domain.phrases import parse_phrase
from wherenext.domain.places import parse_place
from wherenext.domain.validation import CLOCK_TOLERANCE
from wherenext.domain.visibility import is_visible
from wherenext.domain.window import Event, Window
from wherenext.storage.store import Update, Write


class UserCountUpdates:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        # Members of the sketches in distinct_users, by key.
        self._added: dict[bytes, set[int]] = defaultdict(set)
        self._removed: dict[bytes, set[int]] = defaultdict(set)
        self._texts: dict[bytes, str] = {}

    def add(self, user: bytes, subjects: Iterable[str]) -> None:
        self._texts |= (counted := self._counted_under(subjects))
        member = distinct_users.member_of(user)
        for key in counted:
            self._added[key].add(member)

    def note_merge(
        self,
        user: bytes,
        before: Window,
        events: list[Event],
        after: Window,
        erased_keys: Iterable[bytes],
    ) -> None:
        """Adds the user to subjects that are new to them, and removes them from deleted ones.

        `erased_keys` come from the trainer, which knows subjects that have left the window. They
        may be those of places and of phrases.
        """
        member, known = distinct_users.member_of(user), before.subjects()
        current = {event.subject for event in events if event.survives(after.deletion)}
        self.add(user, current.difference(known))
        if not after.deletion:
            return
        # Only subjects old enough to have been deleted. A newer one that is gone from the window
        # was pushed out by other events, and still counts.
        old = (
            subject for subject, time in known.items() if time <= after.deletion + CLOCK_TOLERANCE
        )
        touched = {*self._counted_under([*old, *(event.subject for event in events)]), *erased_keys}
        for key in touched.difference(self._counted_under([*after.subjects(), *current])):
            if key.startswith(self._subject.count_prefix):
                self._removed[key].add(member)

    def updates(self) -> dict[bytes, Update]:
        update = self._update_place if self._subject is PLACE else self._update_phrase
        return dict.fromkeys(self._added.keys() | self._removed.keys(), update)

    def _update_place(self, key: bytes, value: bytes | None) -> Write:
        place = parse_place(value)
        distinct_users.update(place.crowd, self._added[key], self._removed[key])
        return Write(key, value, place.SerializeToString(), publish_change=place.HasField("place"))

    def _update_phrase(self, key: bytes, value: bytes | None) -> Write:
        """The text is stored only while it is public. The key is its hash."""
        phrase = parse_phrase(value)
        was_public = bool(phrase.text)
        distinct_users.update(phrase.crowd, self._added[key], self._removed[key])
        is_public = is_visible(distinct_users.size(phrase.crowd))
        phrase.text = self._texts.get(key, phrase.text) if is_public else ""
        return Write(key, value, phrase.SerializeToString(), publish_change=was_public or is_public)

    def _counted_under(self, subjects: Iterable[str]) -> dict[bytes, str]:
        counted_under = self._subject.counted_under
        return {key: text for subject in subjects for key, text in counted_under(subject).items()}
