"""Limits how often each user may call."""

import time

from cachetools import LRUCache

from wherenext.errors import Exhausted

BURST_SECONDS = 10


class RateLimiter:
    """A token bucket for each user, kept as the time at which it will be full again."""

    def __init__(self, calls_per_second: float) -> None:
        self._rate = calls_per_second
        self._full_at: LRUCache[str, float] = LRUCache(100_000)

    def admit(self, user: str) -> None:
        if self._full_at.get(user, 0) - time.monotonic() > BURST_SECONDS:
            raise Exhausted(f"a user may make {self._rate:g} calls a second: slow down")
        self.charge(user, 1)

    def charge(self, user: str, calls: float) -> None:
        self._full_at[user] = max(self._full_at.get(user, 0), time.monotonic()) + calls / self._rate
