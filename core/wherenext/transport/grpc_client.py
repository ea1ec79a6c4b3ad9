"""The calling side of gRPC."""

import json
from pathlib import Path
from typing import Any

import grpc

from wherenext.errors import BY_CODE, Overloaded, Unavailable, WherenextError
from wherenext.settings import Settings
from wherenext.transport.api import METHODS, Handler

Options = list[tuple[str, Any]]

_CALL_SECONDS = 30
# Every call is safe to repeat. A server that is stopping cancels those that it has not begun.
# UNAVAILABLE is not retried for Events, where each attempt may wait ten seconds for Kafka.
_RETRIED = {
    "wherenext.v1.Recommender": ["CANCELLED", "UNAVAILABLE"],
    "wherenext.v1.Events": ["CANCELLED"],
    "grpc.health.v1.Health": ["UNAVAILABLE"],
}
_BACKOFF = {
    "maxAttempts": 4,
    "initialBackoff": "0.02s",
    "maxBackoff": "0.2s",
    "backoffMultiplier": 3,
}
_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "retryThrottling": {"maxTokens": 200, "tokenRatio": 0.5},  # so that retries add no overload
    "methodConfig": [
        {
            "name": [{"service": name}],
            "retryPolicy": _BACKOFF | {"retryableStatusCodes": codes},
        }
        for name, codes in _RETRIED.items()
    ],
}
_COMMON_OPTIONS = [
    ("grpc.service_config", json.dumps(_CONFIG)),
    ("grpc.use_local_subchannel_pool", 1),  # each channel has connections of its own
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.max_receive_message_length", -1),
]


def _keepalive(quiet_ms: int, answer_ms: int) -> Options:
    """Pings a quiet server, and leaves it if it does not answer: its calls fail as UNAVAILABLE.

    gRPC's own threads answer pings, so a slow call or a busy event loop is no reason to leave.
    """
    return [
        ("grpc.keepalive_time_ms", quiet_ms),
        ("grpc.keepalive_timeout_ms", answer_ms),
        ("grpc.http2.ping_timeout_ms", answer_ms),
        ("grpc.http2.max_pings_without_data", 0),  # no limit
    ]


# A caller may be far away or behind a proxy, so it pings only during a call, and is patient.
OPTIONS: Options = [*_COMMON_OPTIONS, *_keepalive(2000, 4000)]
BETWEEN_SERVICES: Options = [
    *_COMMON_OPTIONS,
    *_keepalive(1000, 2000),
    ("grpc.keepalive_permit_without_calls", 1),  # or each idle channel would cost a call that wait
    ("grpc.min_reconnect_backoff_ms", 5000),  # the time allowed to connect; 20 s by default
]


def trusting(ca_file: Path | str | None) -> grpc.ChannelCredentials:
    """Without a file, the public authorities."""
    return grpc.ssl_channel_credentials(Path(ca_file).read_bytes() if ca_file else None)


def bearer(token: str) -> tuple[tuple[str, str], ...]:
    return (("authorization", f"Bearer {token}"),) if token else ()


def open_channel(
    address: str, settings: Settings | None = None, options: Options = OPTIONS
) -> grpc.aio.Channel:
    if settings and (settings.connect_tls or settings.connect_ca_file):
        return grpc.aio.secure_channel(address, trusting(settings.connect_ca_file), options)
    return grpc.aio.insecure_channel(address, options)


def remote_handler(channel: grpc.aio.Channel, name: str, token: str = "") -> Handler:
    method = METHODS[name]
    call: Any = channel.unary_unary(
        method.grpc_path, method.request_type.SerializeToString, method.response_type.FromString
    )
    metadata = bearer(token)

    async def forward(request: Any) -> Any:
        try:
            return await call(request, timeout=_CALL_SECONDS, metadata=metadata)
        except grpc.RpcError as error:
            raise caller_error(error) from None

    return forward


def caller_error(error: Any) -> WherenextError:
    """Turns a failed call back into the error that the server raised."""
    code = error.code().name
    if code == "CANCELLED":  # after its retries, so by gRPC's core: see grpc_server
        return Overloaded()
    if kind := Unavailable if code == "DEADLINE_EXCEEDED" else BY_CODE.get(code):
        return kind(error.details())
    return WherenextError(f"{code}: {error.details()}")
