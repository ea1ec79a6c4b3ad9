"""A small typed client for the gRPC API.

with Client("127.0.0.1:50051") as client:
    client.check_in("ada", "cafe-1")
    for place in client.recommend("ada", limit=5).places:
        print(place.name, place.reason)
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, Unpack

import grpc
from google.protobuf.timestamp_pb2 import Timestamp

from wherenext.common import clock
from wherenext.errors import InvalidInput
from wherenext.transport.grpc_client import OPTIONS, bearer, caller_error, trusting
from wherenext.v1 import events_pb2 as events
from wherenext.v1 import recommender_pb2 as recommender
from wherenext.v1.events_pb2_grpc import EventsStub
from wherenext.v1.recommender_pb2_grpc import RecommenderStub
from wherenext.v1.resources_pb2 import (
    CheckIn,
    Interaction,
    Location,
    Place,
    Query,
    Route,
    Viewport,
    WeatherObservation,
)

Response = TypeVar("Response")
Position = tuple[float, float]  # latitude, longitude


class ListOptions(TypedDict, total=False):
    """The fields that Recommend and Related share: see docs/lists.md."""

    limit: int
    request_time: datetime | None
    visit_time: datetime | None
    location: Position | None
    radius_meters: float
    viewport: tuple[Position, Position] | None  # the south-west corner, and the north-east one
    categories: Sequence[str]
    exclude_categories: Sequence[str]
    attributes: Mapping[str, str]
    place_ids: Sequence[str]
    exclude_place_ids: Sequence[str]
    exclude_visited: bool
    only_visited: bool
    only_open: bool
    include_closed: bool
    include_current_place: bool
    max_per_brand: int | None
    boosts: Mapping[str, float]
    page_token: str
    surface: str


class Client:
    """Raises the errors of wherenext.errors. After Unavailable or Exhausted, a retry may help."""

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        timeout_seconds: float = 30,
        *,
        token: str = "",
        tls: bool = False,
        ca_file: Path | str | None = None,
    ) -> None:
        """`token` is a service key or a user's JWT. `ca_file` implies `tls`."""
        if tls or ca_file:
            self._channel = grpc.secure_channel(address, trusting(ca_file), OPTIONS)
        else:
            self._channel = grpc.insecure_channel(address, OPTIONS)
        self._metadata = bearer(token)
        self._events, self._recommender = EventsStub(self._channel), RecommenderStub(self._channel)
        self._timeout = timeout_seconds

    def publish(
        self,
        *,
        check_ins: Iterable[CheckIn] = (),
        queries: Iterable[Query] = (),
        places: Iterable[Place] = (),
        weather: Iterable[WeatherObservation] = (),
        interactions: Iterable[Interaction] = (),
    ) -> events.PublishResponse:
        """The response's `rejected` names each item that was refused."""
        request = events.PublishRequest(
            check_ins=check_ins,
            queries=queries,
            places=places,
            weather=weather,
            interactions=interactions,
        )
        return self._call(self._events.Publish, request)

    def check_in(
        self,
        user_id: str,
        place_id: str,
        time: datetime | None = None,
        event_id: str = "",
        *,
        list_id: str = "",
    ) -> None:
        """`list_id` is that of the list that led to it."""
        fields = _event_fields(user_id, place_id, time, event_id, list_id)
        self._publish_one(check_ins=[CheckIn(**fields)])

    def interact(
        self,
        user_id: str,
        place_id: str,
        kind: str,
        time: datetime | None = None,
        event_id: str = "",
        *,
        list_id: str = "",
    ) -> None:
        """`kind` is "view", "save", "directions" or "dismiss"."""
        fields = _event_fields(user_id, place_id, time, event_id, list_id)
        self._publish_one(interactions=[Interaction(kind=kind, **fields)])

    def get_user(self, user_id: str) -> events.GetUserResponse:
        return self._call(self._events.GetUser, events.GetUserRequest(user_id=user_id))

    def delete_user(self, user_id: str) -> None:
        self._call(self._events.DeleteUser, events.DeleteUserRequest(user_id=user_id))

    def delete_events(
        self,
        user_id: str,
        *,
        event_ids: Sequence[str] = (),
        place_ids: Sequence[str] = (),
        query_texts: Sequence[str] = (),
        kinds: Sequence[str] = (),
        event_time: datetime | None = None,
    ) -> None:
        """With `kinds` of "save" or "dismiss", it undoes those at `place_ids`."""
        lists = {"event_ids": event_ids, "place_ids": place_ids, "query_texts": query_texts}
        fields = _fields({**lists, "kinds": kinds, "event_time": event_time})
        self._call(self._events.DeleteEvents, events.DeleteEventsRequest(user_id=user_id, **fields))

    def merge_users(self, user_id: str, *, from_user_id: str) -> None:
        """Gives a visitor's history to the account `user_id`."""
        request = events.MergeUsersRequest(user_id=user_id, from_user_id=from_user_id)
        self._call(self._events.MergeUsers, request)

    def get_place(self, place_id: str, user_id: str | None = None) -> events.GetPlaceResponse:
        """Give `user_id` to show it to someone: a backend is otherwise given any place."""
        request = events.GetPlaceRequest(place_id=place_id, user_id=user_id)
        return self._call(self._events.GetPlace, request)

    def delete_place(self, place_id: str) -> None:
        self._call(self._events.DeletePlace, events.DeletePlaceRequest(place_id=place_id))

    def ban_phrase(self, text: str) -> None:
        self._call(self._events.BanPhrase, events.BanPhraseRequest(text=text))

    def unban_phrase(self, text: str) -> None:
        self._call(self._events.UnbanPhrase, events.UnbanPhraseRequest(text=text))

    def recommend(
        self, user_id: str, *, weather: str = "", **options: Unpack[ListOptions]
    ) -> recommender.RecommendResponse:
        request = recommender.RecommendRequest(user_id=user_id, weather=weather, **_fields(options))
        return self._call(self._recommender.Recommend, request)

    def related(
        self,
        place_id: str,
        relation: str = "next",
        *,
        user_id: str = "",
        **options: Unpack[ListOptions],
    ) -> recommender.RelatedResponse:
        """`relation` is "next", for where people go from the place, or "similar"."""
        request = recommender.RelatedRequest(
            place_id=place_id, relation=relation, user_id=user_id, **_fields(options)
        )
        return self._call(self._recommender.Related, request)

    def batch_recommend(
        self, requests: Iterable[recommender.RecommendRequest]
    ) -> list[recommender.RecommendResponse]:
        batch = recommender.BatchRecommendRequest(requests=requests)
        return list(self._call(self._recommender.BatchRecommend, batch).responses)

    def suggest(
        self,
        user_id: str,
        prefix: str = "",
        *,
        limit: int = 10,
        request_time: datetime | None = None,
        location: Position | None = None,
        destination: Position | None = None,
        travel_mode: str = "",
        surface: str = "",
    ) -> recommender.SuggestResponse:
        request = recommender.SuggestRequest(
            user_id=user_id,
            prefix=prefix,
            limit=limit,
            request_time=_timestamp(request_time),
            location=_location(location),
            route=Route(destination=_location(destination), travel_mode=travel_mode),
            surface=surface,
        )
        return self._call(self._recommender.Suggest, request)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _publish_one(self, **lists: Any) -> None:
        if rejected := self.publish(**lists).rejected:
            raise InvalidInput(rejected[0].reason)

    def _call(
        self, method: "grpc.UnaryUnaryMultiCallable[Any, Response]", request: Any
    ) -> Response:
        try:
            return method(request, timeout=self._timeout, metadata=self._metadata)
        except grpc.RpcError as error:
            raise caller_error(error) from None


def _event_fields(
    user_id: str, place_id: str, time: datetime | None, event_id: str, list_id: str
) -> dict[str, Any]:
    ids = {"user_id": user_id, "place_id": place_id, "event_id": event_id, "list_id": list_id}
    return {**ids, "event_time": _timestamp(time or datetime.now(UTC))}


def _fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """As a message takes them."""
    fields = dict(options)
    for name, value in options.items():
        if name.endswith("_time"):
            fields[name] = _timestamp(value)
        elif name == "location":
            fields[name] = _location(value)
        elif name == "viewport" and value is not None:
            fields[name] = Viewport(low=_location(value[0]), high=_location(value[1]))
        elif isinstance(value, str) and name not in ("page_token", "surface"):
            raise InvalidInput(f"{name} cannot be a string")  # it would be a list of its letters
    return fields


def _timestamp(moment: datetime | None) -> Timestamp | None:
    if moment is not None and moment.tzinfo is None:
        raise InvalidInput(f"{moment} has no time zone")
    return None if moment is None else clock.timestamp(clock.from_datetime(moment))


def _location(position: Position | None) -> Location | None:
    return None if position is None else Location(latitude=position[0], longitude=position[1])
