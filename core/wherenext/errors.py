"""The failures that reach a caller as a message, not a traceback."""


class WherenextError(Exception):
    """The message says what is wrong and what to do. It holds no one's data."""

    code, http_status = "INTERNAL", 500  # `code` is gRPC's


class InvalidInput(WherenextError):
    """The caller's request, event or file is at fault."""

    code, http_status = "INVALID_ARGUMENT", 400


class Unauthenticated(WherenextError):
    """The caller gave no token or key, or one that does not pass."""

    code, http_status = "UNAUTHENTICATED", 401


class Forbidden(WherenextError):
    """The caller's token does not allow this."""

    code, http_status = "PERMISSION_DENIED", 403


class NotFound(WherenextError):
    """There is no such thing, or the user may not know of it."""

    code, http_status = "NOT_FOUND", 404


class Exhausted(WherenextError):
    """The caller is over a limit, or the server is overloaded. Nothing was done."""

    code, http_status = "RESOURCE_EXHAUSTED", 429


class Overloaded(Exhausted):
    def __init__(self) -> None:
        super().__init__("the server is overloaded: try again shortly")


class TooLarge(Exhausted):
    http_status = 413

    def __init__(self, limit: int) -> None:
        super().__init__(f"the request is over the limit of {limit} bytes")


class Unavailable(WherenextError):
    """A dependency is down, and a retry is safe."""

    code, http_status = "UNAVAILABLE", 503


class UnreadableFormat(WherenextError):
    """Stored data is damaged, or comes from a later release."""


class Damaged(UnreadableFormat):
    """Stored data that no release can read."""


BY_CODE = {
    kind.code: kind
    for kind in (InvalidInput, Unauthenticated, Forbidden, NotFound, Exhausted, Unavailable)
}
