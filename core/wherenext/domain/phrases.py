"""The stored count of who has made a query, and its ban.

A query is counted under its folded form and under its exact spelling. Strangers see a spelling
only if enough users typed exactly that, since a rare one could identify its author.
"""

import hashlib
from typing import NamedTuple

from wherenext.domain.codec import parse_stored
from wherenext.domain.keys import PHRASE_PREFIX
from wherenext.domain.text import fold, tidy
from wherenext.domain.unverified import unmarked
from wherenext.v1.state_pb2 import StoredPhrase


class Ban(NamedTuple):
    """The greater of two wins: the later one or, at equal times, the one that bans."""

    time: int = 0
    is_banned: bool = False


def phrase_key(text: str) -> bytes:
    return PHRASE_PREFIX + hashlib.sha256(text.encode()).digest()[:16]


def folded_query(subject: str) -> str:
    return fold(unmarked(subject))


def counted_under_query(subject: str) -> dict[bytes, str]:
    """The texts that it is counted under, by their keys in the store."""
    return {phrase_key(text): text for text in (folded_query(subject), tidy(unmarked(subject)))}


def parse_phrase(value: bytes | None) -> StoredPhrase:
    return parse_stored(StoredPhrase, value)


def ban_of(stored: StoredPhrase) -> Ban:
    return Ban(stored.ban_micros, bool(stored.banned_text))


def apply_ban(stored: StoredPhrase, folded: str, ban: Ban) -> None:
    if ban > ban_of(stored):
        stored.ban_micros, stored.banned_text = ban.time, folded if ban.is_banned else ""
