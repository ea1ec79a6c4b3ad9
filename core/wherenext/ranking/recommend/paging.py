"""Pages of a list. A token holds the places that have been listed, and the next page is the best of
the rest. So nothing is repeated or skipped, whatever has changed and whichever replica answers."""

import base64
import hashlib
from typing import NamedTuple

import numpy as np

from wherenext.common.arrays import Array, Bools, Ints, is_among
from wherenext.errors import InvalidInput
from wherenext.ranking.catalogue import Catalogue

MOST_LISTED = 1000  # in all of a list's pages
# Hashes, because rows differ between replicas. The chain is 0 for a place of the user's own.
_ENTRY = np.dtype([("place", "<i8"), ("chain", "<u4")])
_NOTHING = np.zeros(0, _ENTRY)
_CHECK_BYTES, _ID_BYTES = 10, 8
LONGEST_TOKEN = (_CHECK_BYTES + _ID_BYTES + MOST_LISTED * _ENTRY.itemsize) * 4 // 3


class Page(NamedTuple):
    question: bytes  # what must be the same in the requests for all of the pages
    list_id: str  # of them all: 16 hexadecimal digits
    listed: Array = _NOTHING  # on the earlier pages

    @classmethod
    def of_token(cls, question: bytes, token: str) -> "Page":
        try:
            packed = base64.urlsafe_b64decode(token)
        except ValueError:
            packed = b""
        check, body = packed[:_CHECK_BYTES], packed[_CHECK_BYTES:]
        if check != _check(question, body) or len(body) % _ENTRY.itemsize != _ID_BYTES:
            raise InvalidInput(
                "page_token is not from this request: send the next_page_token as it came, with "
                "the same user and every field but limit as they were for the first page"
            )
        return cls(question, body[:_ID_BYTES].hex(), np.frombuffer(body[_ID_BYTES:], _ENTRY))

    def next_token(self, place_hashes: Ints, chains: Ints) -> str:
        """For the page after this one, which lists those places."""
        if len(self.listed) + len(chains) >= MOST_LISTED:
            return ""
        added = np.empty(len(chains), _ENTRY)
        added["place"], added["chain"] = place_hashes, chains
        body = bytes.fromhex(self.list_id) + self.listed.tobytes() + added.tobytes()
        return base64.urlsafe_b64encode(_check(self.question, body) + body).decode()

    def has_listed(self, catalogue: Catalogue, rows: Ints) -> Bools:
        return is_among(catalogue.id_hashes.take(rows), np.sort(self.listed["place"]))

    def times_listed(self, chains: Ints) -> Ints:
        listed = np.sort(self.listed["chain"]).astype(np.int64)
        return listed.searchsorted(chains, "right") - listed.searchsorted(chains)


def _check(question: bytes, body: bytes) -> bytes:
    """It needs no secret, since a made-up token can only leave places out of its maker's list."""
    return hashlib.sha256(question + body).digest()[:_CHECK_BYTES]
