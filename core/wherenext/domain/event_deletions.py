"""Which of a user's events DeleteEvents has erased, so that no replay or retry restores them.

A selector is a hash of what was to be matched, which keeps the place or the text out of the store.
"""

import hashlib
import struct
from collections.abc import Mapping

from wherenext.domain.events import Event
from wherenext.domain.subjects import Subject

EventDeletions = Mapping[bytes, int]  # of one user and kind: each selector's latest deletion

SELECTOR_BYTES = 8
MAX_SELECTORS = 4000  # that a window keeps
_ENTRY = struct.Struct(f"<{SELECTOR_BYTES}sq")


def by_id(event_id: str) -> bytes:
    return _hashed(f"id {event_id}")


def by_subject(about: Subject, subject: str, time: int | None = None) -> bytes:
    return _hashed(f"{time} {about.deleted_as(subject)}")


def is_deleted(deletions: EventDeletions, about: Subject, event: Event) -> bool:
    if not deletions:
        return False
    return (
        is_deleted_by_id(deletions, event)
        or event.known_since <= deletions.get(by_subject(about, event.subject), 0)
        or by_subject(about, event.subject, event.time) in deletions
    )


def is_deleted_by_id(deletions: EventDeletions, event: Event) -> bool:
    return bool(event.event_id) and event.known_since <= deletions.get(by_id(event.event_id), 0)


def joined(one: EventDeletions, other: EventDeletions) -> dict[bytes, int]:
    return {**one, **{each: max(time, one.get(each, 0)) for each, time in other.items()}}


def encode(deletions: EventDeletions) -> bytes:
    latest = sorted(((time, each) for each, time in deletions.items()), reverse=True)
    return b"".join(_ENTRY.pack(each, time) for time, each in latest[:MAX_SELECTORS])


def decode(packed: bytes) -> dict[bytes, int]:
    return dict(_ENTRY.iter_unpack(packed))


def _hashed(text: str) -> bytes:
    return hashlib.blake2s(text.encode(), digest_size=SELECTOR_BYTES).digest()
