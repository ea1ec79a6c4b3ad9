"""What every call passes through, whatever its transport: access, limits and metrics."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from prometheus_client import Counter, Histogram

from wherenext.errors import BY_CODE, Exhausted, Forbidden, Overloaded, TooLarge, WherenextError
from wherenext.settings import Settings, is_loopback
from wherenext.transport.access.auth import Authenticator
from wherenext.transport.access.rate_limit import RateLimiter
from wherenext.transport.api import METHODS, Access, Handlers, Method, count_items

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
ITEMS_PER_CALL, BYTES_PER_CALL = 50, 16 * 1024  # each counts as one more call against a user's rate
_CODES = ("OK", "CANCELLED", "INTERNAL", *BY_CODE)

_Resource = str | tuple[str, str]  # something that calls hold a limited amount of


class _TooManyCalls(Exhausted):
    def __init__(self) -> None:
        super().__init__(f"a user may have {MAX_CALLS_PER_USER} calls under way: slow down")


def require_authentication(settings: Settings) -> None:
    if not (settings.service_key_list or is_loopback(settings.host)):
        raise WherenextError(
            f"refusing to listen on {settings.host or 'every address'} without authentication: "
            "set WHERENEXT_SERVICE_KEYS"
        )


class AdmissionControl:
    def __init__(
        self, settings: Settings, handlers: Handlers, max_items: Mapping[str, int] | None = None
    ) -> None:
        """`max_items` limits, by method, the items of all the batches that are under way."""
        require_authentication(settings)
        self.methods = [METHODS[name] for name in handlers]
        self.is_open = not settings.service_key_list  # everyone counts as a backend
        self._handlers, self._authenticator = handlers, Authenticator(settings)
        self._rate_limiter, self._max_items = RateLimiter(settings.user_rate), max_items or {}
        self._in_flight: dict[_Resource, int] = {}  # what all the calls under way hold
        self._counts = {(m, code): REQUESTS.labels(m, code) for m in handlers for code in _CODES}
        self._timers = {name: SECONDS.labels(name) for name in handlers}

    async def user_of(self, authorization: str) -> str | None:
        """None for a backend."""
        return None if self.is_open else await self._authenticator.user_of(authorization)

    async def call(
        self,
        method: Method,
        authorization: str,
        size: int,
        read: Callable[[], Awaitable[bytes]],
        parse: Callable[[bytes], Awaitable[Any]],
    ) -> Any:
        """`read` gives the body, which is said to have `size` bytes. A refused one is not read."""
        started, code = time.perf_counter(), "OK"
        held: dict[_Resource, int] = {}
        try:
            user = await self.user_of(authorization)
            if user is not None:
                self._admit_user(method, user, held)
            self._hold(held, "calls", 1, MAX_CALLS_AT_ONCE)
            self._hold(held, "bytes", min(size, method.max_bytes), MAX_BYTES_AT_ONCE)
            if size > method.max_bytes or len(body := await read()) > method.max_bytes:
                raise TooLarge(method.max_bytes)
            if user is not None:
                self._rate_limiter.charge(user, len(body) // BYTES_PER_CALL)
            request = await parse(body)
            if limit := self._max_items.get(method.name):
                self._hold(held, ("items", method.name), count_items(request), limit)
            response = await self._answer(method, request, user)
            self._timers[method.name].observe(time.perf_counter() - started)
            return response
        except asyncio.CancelledError:
            code = "CANCELLED"
            raise
        except WherenextError as error:
            code = error.code
            raise
        except Exception:
            code = "INTERNAL"
            logger.exception("%s failed", method.name)
            raise WherenextError("internal error: see the server's log") from None
        finally:
            self._release(held)
            self._counts[method.name, code].inc()

    def _admit_user(self, method: Method, user: str, held: dict[_Resource, int]) -> None:
        self._rate_limiter.admit(user)
        self._hold(held, ("calls", user), 1, MAX_CALLS_PER_USER, _TooManyCalls)
        if method.token_access is Access.NOTHING:
            raise Forbidden(f"only a service key may call {method.name}")

    def _answer(self, method: Method, request: Any, user: str | None) -> Awaitable[Any]:
        handler = self._handlers[method.name]
        if user is None:
            return handler(request)
        if method.token_access is Access.OWN_ITEMS:
            self._rate_limiter.charge(user, count_items(request) / ITEMS_PER_CALL)
            return handler(request, user)
        if method.token_access is Access.AS_USER:
            request.user_id = request.user_id or user
        if request.user_id != user:
            raise Forbidden("user_id must be the token's subject")
        return handler(request)

    def _hold(
        self,
        held: dict[_Resource, int],
        resource: _Resource,
        amount: int,
        limit: int,
        refusal: type[Exhausted] = Overloaded,
    ) -> None:
        """Adds to what one call holds, unless the calls under way have reached the limit."""
        if (total := self._in_flight.get(resource, 0)) >= limit:
            raise refusal
        if amount:
            self._in_flight[resource], held[resource] = total + amount, amount

    def _release(self, held: dict[_Resource, int]) -> None:
        for resource, amount in held.items():
            if rest := self._in_flight.pop(resource) - amount:  # so an idle user leaves no entry
                self._in_flight[resource] = rest
