"""Serves handlers over gRPC, with health and reflection."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from wherenext.errors import InvalidInput, WherenextError
from wherenext.process.lifecycle import running
from wherenext.settings import Settings
from wherenext.transport.access.admission import AdmissionControl
from wherenext.transport.api import MAX_REQUEST_BYTES, Method

_DRAIN_SECONDS = 5
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # When calls come faster than Python can even refuse them, they queue in gRPC's core, which
    # cancels those past these limits. With its defaults they would wait for seconds first.
    ("grpc.server.max_pending_requests", 512),
    ("grpc.server.max_pending_requests_hard_limit", 640),
    # Closing old connections makes clients look the service up again, and find new replicas.
    ("grpc.max_connection_age_ms", 60_000),
    # Our clients ping once a second. By default, a server hangs up on more than one in 5 minutes.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 250),
]


@asynccontextmanager
async def grpc_server(
    settings: Settings, port: int, admission: AdmissionControl, is_ready: Callable[[], bool]
) -> AsyncIterator[None]:
    # Only scoring workers share a port. A second wherenext would silently take half the calls.
    shared = ("grpc.so_reuseport", int(settings.worker is not None))
    server = grpc.aio.server(options=[*_OPTIONS, shared])
    services: dict[str, dict[str, Any]] = {}
    for method in admission.methods:
        services.setdefault(method.service.full_name, {})[method.name] = _handler(method, admission)
    for service, methods in services.items():
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, methods)])

    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    reported = None

    async def report_health() -> None:
        nonlocal reported
        if reported != (ready := is_ready()):
            reported, statuses = ready, health_pb2.HealthCheckResponse
            for service in ("", *services):
                await checks.set(service, statuses.SERVING if ready else statuses.NOT_SERVING)

    async def keep_reporting() -> None:
        while True:
            await asyncio.sleep(0.05)
            await report_health()

    address = settings.address(port)
    try:
        if settings.tls_cert_file and settings.tls_key_file:
            pair = settings.tls_key_file.read_bytes(), settings.tls_cert_file.read_bytes()
            server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            server.add_insecure_port(address)
    except RuntimeError:
        raise WherenextError(
            f"cannot listen on {address}: choose another gRPC port"
            + (", or check the TLS files" if settings.tls_cert_file else "")
        ) from None
    await report_health()
    await server.start()
    try:
        async with running(keep_reporting()):
            yield
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(_DRAIN_SECONDS)


def _handler(method: Method, admission: AdmissionControl) -> "grpc.RpcMethodHandler[bytes, bytes]":
    async def parse(body: bytes) -> Any:
        try:
            return method.request_type.FromString(body)
        except DecodeError:
            raise InvalidInput(f"the request is not a {method.name}Request") from None

    async def call(request: bytes, context: Any) -> Any:
        async def read() -> bytes:
            return request

        headers = {} if admission.is_open else dict(context.invocation_metadata())
        try:
            response = await admission.call(
                method, headers.get("authorization", ""), len(request), read, parse
            )
            return response.SerializeToString()
        except WherenextError as error:
            context.set_code(grpc.StatusCode[error.code])  # cheaper than `abort`
            context.set_details(str(error))
            return b""

    return grpc.unary_unary_rpc_method_handler(call)
