"""The API as the services implement it, whatever the transport."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from wherenext.v1 import events_pb2, recommender_pb2

EVENTS = events_pb2.DESCRIPTOR.services_by_name["Events"]
RECOMMENDER = recommender_pb2.DESCRIPTOR.services_by_name["Recommender"]
METHODS: dict[str, MethodDescriptor] = {m.name: m for m in (*EVENTS.methods, *RECOMMENDER.methods)}
MAX_REQUEST_BYTES = 4 * 1024 * 1024
MAX_ITEMS = 10_000  # of one Publish

# From a request message to a response message, or a WherenextError.
# Publish also takes the user whose token was shown, where it was not a backend's call.
Handler = Callable[..., Awaitable[Any]]
Handlers = Mapping[str, Handler]  # by the RPC's name


def request_type(method: str) -> Any:
    return GetMessageClass(METHODS[method].input_type)


def response_type(method: str) -> Any:
    return GetMessageClass(METHODS[method].output_type)
