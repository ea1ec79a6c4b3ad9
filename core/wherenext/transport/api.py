"""The API's methods, declared once for gRPC, HTTP and access control."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeVar

from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from wherenext.v1 import events_pb2, recommender_pb2

T = TypeVar("T")
EVENTS = events_pb2.DESCRIPTOR.services_by_name["Events"]
RECOMMENDER = recommender_pb2.DESCRIPTOR.services_by_name["Recommender"]
MAX_REQUEST_BYTES = 4 * 1024 * 1024
MAX_ITEMS = 10_000  # of one Publish
ITEMS_PER_TURN = 100  # a large batch lets other calls in after this many

# From a request message to a response message, or a WherenextError.
Handler = Callable[..., Awaitable[Any]]
Handlers = Mapping[str, Handler]  # by the method's name


class Access(Enum):
    """What a user's token may do with a method. A service key may do anything."""

    NOTHING = auto()
    OWN_USER = auto()  # the request's `user_id` must be the token's subject
    AS_USER = auto()  # the same, but an empty `user_id` is taken for the subject
    OWN_ITEMS = auto()  # the handler is also given the subject, and refuses the items of others


@dataclass(frozen=True)
class Method:
    service: ServiceDescriptor
    name: str
    http_verb: str
    http_path: str  # a name in braces is a field of the request
    token_access: Access
    is_batch: bool = False  # the request is lists of items, and a bad one does not fail the rest
    max_bytes: int = 64 * 1024  # so that parsing a request never holds up the others for long

    @property
    def grpc_path(self) -> str:
        return f"/{self.service.full_name}/{self.name}"

    @cached_property
    def request_type(self) -> Any:
        return GetMessageClass(self.service.methods_by_name[self.name].input_type)

    @cached_property
    def response_type(self) -> Any:
        return GetMessageClass(self.service.methods_by_name[self.name].output_type)


METHODS = {
    method.name: method
    for method in (
        Method(
            EVENTS,
            "Publish",
            "POST",
            "/v1/events",
            Access.OWN_ITEMS,
            is_batch=True,
            max_bytes=MAX_REQUEST_BYTES,
        ),
        Method(EVENTS, "GetUser", "GET", "/v1/users/{user_id}", Access.OWN_USER),
        Method(EVENTS, "DeleteUser", "DELETE", "/v1/users/{user_id}", Access.OWN_USER),
        Method(
            EVENTS, "DeleteEvents", "POST", "/v1/users/{user_id}/events:delete", Access.OWN_USER
        ),
        Method(EVENTS, "MergeUsers", "POST", "/v1/users/{user_id}:merge", Access.NOTHING),
        Method(EVENTS, "GetPlace", "GET", "/v1/places/{place_id}", Access.AS_USER),
        Method(EVENTS, "DeletePlace", "DELETE", "/v1/places/{place_id}", Access.NOTHING),
        Method(EVENTS, "BanPhrase", "POST", "/v1/phrases:ban", Access.NOTHING),
        Method(EVENTS, "UnbanPhrase", "POST", "/v1/phrases:unban", Access.NOTHING),
        Method(RECOMMENDER, "Recommend", "POST", "/v1/recommend", Access.OWN_USER, max_bytes=2**20),
        Method(
            RECOMMENDER,
            "BatchRecommend",
            "POST",
            "/v1/recommend:batch",
            Access.NOTHING,
            is_batch=True,
            max_bytes=MAX_REQUEST_BYTES,
        ),
        Method(RECOMMENDER, "Related", "POST", "/v1/related", Access.AS_USER, max_bytes=2**20),
        Method(RECOMMENDER, "Suggest", "POST", "/v1/suggest", Access.OWN_USER),
    )
}


def count_items(batch: Any) -> int:
    return sum(len(items) for _, items in batch.ListFields())


async def in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    for number, item in enumerate(items, 1):
        yield item
        if number % ITEMS_PER_TURN == 0:
            await asyncio.sleep(0)
