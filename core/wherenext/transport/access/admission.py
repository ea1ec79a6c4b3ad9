"""What every call passes through, whatever its transport: access, limits and metrics."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from prometheus_client import Counter, Histogram

from wherenext.errors import BY_CODE, Exhausted, Forbidden, Overloaded, WherenextError
from wherenext.settings import Settings, is_loopback
from wherenext.transport.access.auth import Authenticator
from wherenext.transport.access.rate_limit import RateLimiter
from wherenext.transport.api import Handlers

logger = logging.getLogger(__name__)
REQUESTS = Counter("wherenext_requests", "Calls, by gRPC's name for the end.", ["method", "code"])
SECONDS = Histogram(
    "wherenext_request_seconds",
    "From a call's arrival to its answer, for those that were answered.",
    ["method"],
    buckets=(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5),
)

MAX_CALLS_AT_ONCE = 512
MAX_CALLS_PER_USER = 16  # so that no one fills a server with slow uploads
MAX_BYTES_AT_ONCE = 256 * 1024 * 1024
ITEMS_PER_CALL = 50
_CODES = ("OK", "CANCELLED", "INTERNAL", *BY_CODE)


def require_authentication(settings: Settings) -> None:
    if not (settings.service_key_list or is_loopback(settings.host)):
        raise WherenextError(
            f"refusing to listen on {settings.host or 'every address'} without authentication: "
            "set WHERENEXT_SERVICE_KEYS"
        )


class AdmissionControl:
    def __init__(self, settings: Settings, handlers: Handlers) -> None:
        require_authentication(settings)
        self.methods = list(handlers)
        self.is_open = not settings.service_key_list  # everyone counts as a backend
        self._handlers, self._authenticator = handlers, Authenticator(settings)
        self._rate_limiter = RateLimiter(settings.user_rate)
        self._calls = self._bytes = 0
        self._calls_of: dict[str | None, int] = {}
        self._counts = {(m, code): REQUESTS.labels(m, code) for m in handlers for code in _CODES}
        self._timers = {method: SECONDS.labels(method) for method in handlers}

    async def user_of(self, authorization: str) -> str | None:
        """None for a backend."""
        return None if self.is_open else await self._authenticator.user_of(authorization)

    async def call(
        self, method: str, authorization: str, size: int, read: Callable[[], Awaitable[Any]]
    ) -> Any:
        """`read` gives the request, of `size` bytes. It is not called for a refused caller."""
        started, code = time.perf_counter(), "OK"
        try:
            user = await self.user_of(authorization)
            self._admit(method, user)
            self._calls, self._bytes = self._calls + 1, self._bytes + size
            self._calls_of[user] = self._calls_of.get(user, 0) + 1
            try:
                response = await self._answer(method, await read(), user)
            finally:
                self._calls, self._bytes = self._calls - 1, self._bytes - size
                if others := self._calls_of.pop(user) - 1:
                    self._calls_of[user] = others
            self._timers[method].observe(time.perf_counter() - started)
            return response
        except asyncio.CancelledError:
            code = "CANCELLED"
            raise
        except WherenextError as error:
            code = error.code
            raise
        except Exception:
            code = "INTERNAL"
            logger.exception("%s failed", method)
            raise WherenextError("internal error: see the server's log") from None
        finally:
            self._counts[method, code].inc()

    def _admit(self, method: str, user: str | None) -> None:
        if user is not None:
            self._rate_limiter.admit(user)
            if self._calls_of.get(user, 0) >= MAX_CALLS_PER_USER:
                raise Exhausted(f"a user may have {MAX_CALLS_PER_USER} calls under way: slow down")
            if method == "BatchRecommend":
                raise Forbidden("only a service key may ask in batches")
        if self._calls >= MAX_CALLS_AT_ONCE or self._bytes >= MAX_BYTES_AT_ONCE:
            raise Overloaded

    def _answer(self, method: str, request: Any, user: str | None) -> Awaitable[Any]:
        handler = self._handlers[method]
        if user is None:
            return handler(request)
        if method == "Publish":  # it refuses item by item
            items = sum(len(listed) for _, listed in request.ListFields())
            self._rate_limiter.charge(user, items / ITEMS_PER_CALL)
            return handler(request, user)
        if request.user_id != user:
            raise Forbidden("user_id must be the token's subject")
        return handler(request)
