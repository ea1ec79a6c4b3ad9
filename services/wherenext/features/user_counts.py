"""How a batch changes the crowds behind places, or those behind phrases."""

from collections import defaultdict
from collections.abc import Iterable

from wherenext.domain import distinct_users
from wherenext.domain.keys import CHECK_INS_PREFIX, PHRASE_PREFIX, PLACE_PREFIX
from wherenext.domain.phrases import counted_under_query, parse_phrase
from wherenext.domain.places import counted_under_place, parse_place
from wherenext.domain.validation import CLOCK_TOLERANCE
from wherenext.domain.window import Event, Window
from wherenext.storage.store import Write


class UserCountUpdates:
    def __init__(self, kind: bytes) -> None:
        is_places = kind == CHECK_INS_PREFIX
        self._prefix = PLACE_PREFIX if is_places else PHRASE_PREFIX
        self._crowds_of = counted_under_place if is_places else counted_under_query
        self._came: dict[bytes, set[int]] = defaultdict(set)
        self._left: dict[bytes, set[int]] = defaultdict(set)
        self._texts: dict[bytes, str] = {}

    def join(self, user: bytes, subjects: Iterable[str]) -> None:
        self._texts |= (joined := self._crowds(subjects))
        person = distinct_users.person(user)
        for key in joined:
            self._came[key].add(person)

    def note(
        self, user: bytes, before: Window, events: list[Event], after: Window, left: Iterable[bytes]
    ) -> None:
        """`left` are crowds that an erasure names, of either kind."""
        person, known = distinct_users.person(user), before.subjects()
        current = {event.subject for event in events if event.survives(after.deletion)}
        self.join(user, current.difference(known))
        if not after.deletion:
            return
        # Only what is old enough to have been deleted: the rest merely left the window.
        old = (
            subject for subject, time in known.items() if time <= after.deletion + CLOCK_TOLERANCE
        )
        touched = {*self._crowds([*old, *(event.subject for event in events)]), *left}
        for key in touched.difference(self._crowds([*after.subjects(), *current])):
            if key.startswith(self._prefix):
                self._left[key].add(person)

    def keys(self) -> set[bytes]:
        return self._came.keys() | self._left.keys()

    def revise(self, key: bytes, value: bytes | None) -> Write:
        if self._prefix == PLACE_PREFIX:
            place = parse_place(value)
            distinct_users.update(place.crowd, self._came[key], self._left[key])
            return Write(
                key, value, place.SerializeToString(), publish_change=place.HasField("place")
            )
        phrase = parse_phrase(value)
        was_public = bool(phrase.text)
        distinct_users.update(phrase.crowd, self._came[key], self._left[key])
        is_public = distinct_users.size(phrase.crowd) >= distinct_users.MIN_USERS_TO_GO_PUBLIC
        phrase.text = self._texts.get(key, phrase.text) if is_public else ""
        return Write(key, value, phrase.SerializeToString(), publish_change=was_public or is_public)

    def _crowds(self, subjects: Iterable[str]) -> dict[bytes, str]:
        return {key: text for subject in subjects for key, text in self._crowds_of(subject).items()}
