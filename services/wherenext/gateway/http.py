"""The HTTP form of the API. Bodies are the proto3 JSON form of the gRPC messages."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from aiohttp import web

from wherenext.errors import BY_CODE, Forbidden, InvalidInput, TooLarge, WherenextError
from wherenext.gateway import json_codec
from wherenext.gateway.map_page import DemoHints, add_map_page
from wherenext.process.http_server import serving_http
from wherenext.process.probes import metrics_page
from wherenext.settings import Settings, is_loopback
from wherenext.transport.access.admission import AdmissionControl
from wherenext.transport.api import MAX_REQUEST_BYTES, Access, Method

Endpoint = Callable[[web.Request], Awaitable[web.StreamResponse]]

_STATUSES = {kind.http_status: code for code, kind in BY_CODE.items()} | {
    405: "UNIMPLEMENTED",
    413: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_BODY_SECONDS = 30


@asynccontextmanager
async def http_server(
    settings: Settings, admission: AdmissionControl, is_ready: Callable[[], bool], hints: DemoHints
) -> AsyncIterator[None]:
    async def readyz(_: web.Request) -> web.Response:
        return web.json_response({"ready": True}) if is_ready() else _error(503, "not ready yet")

    async def metrics(request: web.Request) -> web.Response:
        if await admission.user_of(request.headers.get("Authorization", "")) is not None:
            raise Forbidden("only a service key may read metrics here")
        return await metrics_page()

    # Another site's page has no token, so it is a danger only to a server that asks for none.
    guards = [_errors_as_json, *([_refuse_other_sites] if admission.is_open else [])]
    app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=guards)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", metrics)
    add_map_page(app, settings, hints)
    for method in admission.methods:
        path = method.http_path.replace(
            "}", ":[^/]+}"
        )  # aiohttp's own pattern refuses braces in ids
        app.router.add_route(method.http_verb, path, _endpoint(method, admission))
    host, port, tls = settings.host, settings.http_port, _tls(settings)
    async with serving_http(
        app, host, port, setting="WHERENEXT_HTTP_PORT", drain_seconds=5, tls=tls
    ):
        yield


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert_file:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file)
    return context


def _endpoint(method: Method, admission: AdmissionControl) -> Endpoint:
    async def endpoint(request: web.Request) -> web.Response:
        malformed: json_codec.Malformed = {}

        async def parse(body: bytes) -> Any:
            nonlocal malformed
            if request.method == "POST":
                fields = _with_path(json_codec.read_object(body), request.match_info)
            elif method.token_access is Access.AS_USER:  # `user_id` is optional, so not in the path
                fields = {**request.query, **request.match_info}
            else:
                fields = {**request.match_info}
            message, malformed = await json_codec.parse(fields, method)
            return message

        authorization, size = request.headers.get("Authorization", ""), request.content_length or 0
        response = await admission.call(method, authorization, size, partial(_body, request), parse)
        text = json_codec.render(response, malformed)
        return web.json_response(text=text, headers={"Cache-Control": "no-store"})

    return endpoint


def _with_path(fields: dict[str, Any], path: Mapping[str, str]) -> dict[str, Any]:
    if "user_id" in path:
        named = [fields.pop(name) for name in ("user_id", "userId") if name in fields]
        if any(user_id != path["user_id"] for user_id in named):
            raise InvalidInput("user_id must be the one in the path, or be left out")
    return fields | dict(path)


async def _body(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise TooLarge(MAX_REQUEST_BYTES) from None
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise InvalidInput("the body did not arrive whole") from None


@web.middleware
async def _errors_as_json(request: web.Request, handler: Endpoint) -> web.StreamResponse:
    try:
        return await handler(request)
    except WherenextError as error:
        return _error(error.http_status, str(error))
    except web.HTTPClientError as error:
        return _error(error.status, error.text or error.reason)


@web.middleware
async def _refuse_other_sites(request: web.Request, handler: Endpoint) -> web.StreamResponse:
    """A page in the user's browser can reach loopback, directly or by rebinding its own name."""
    name = request.host.rpartition(":")[0] if request.host[-1:].isdigit() else request.host
    if not (is_loopback(name.strip("[]")) or is_loopback(request.host)):
        return _error(403, "the Host header must name this machine")
    own = f"{request.scheme}://{request.host}"
    if request.headers.get("Origin", own) != own:
        return _error(403, "pages of other sites may not call this server")
    return await handler(request)


def _error(code: int, message: str) -> web.Response:
    error = {"code": code, "status": _STATUSES.get(code, "UNKNOWN"), "message": message}
    return web.json_response({"error": error}, status=code, headers=_ADVICE.get(code))
