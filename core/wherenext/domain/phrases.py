"""The stored count of who has made a query.

A query is counted under its folded form and under its exact spelling. Strangers see a spelling
only if enough users typed exactly that, since a rare one could identify its author.
"""

import hashlib

from wherenext.domain.codec import parse_stored
from wherenext.domain.keys import PHRASE_PREFIX
from wherenext.domain.text import fold, tidy
from wherenext.v1.state_pb2 import StoredPhrase


def counted_under_query(query: str) -> dict[bytes, str]:
    """The texts that it is counted under, by their keys in the store."""
    texts = {fold(query), tidy(query)}
    return {PHRASE_PREFIX + hashlib.sha256(text.encode()).digest()[:16]: text for text in texts}


def parse_phrase(value: bytes | None) -> StoredPhrase:
    return parse_stored(StoredPhrase, value)
