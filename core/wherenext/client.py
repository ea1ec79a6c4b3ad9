"""A small typed client for the gRPC API.

with Client("127.0.0.1:50051") as client:
    client.check_in("ada", "cafe-1")
    for place in client.recommend("ada", limit=5).places:
        print(place.name, place.reason)
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc
from google.protobuf.timestamp_pb2 import Timestamp

from wherenext.common import clock
from wherenext.errors import InvalidInput
from wherenext.transport.grpc_client import OPTIONS, bearer, caller_error, trusting
from wherenext.v1 import events_pb2 as events
from wherenext.v1 import recommender_pb2 as recommender
from wherenext.v1.events_pb2_grpc import EventsStub
from wherenext.v1.recommender_pb2_grpc import RecommenderStub
from wherenext.v1.resources_pb2 import CheckIn, Location, Place, Query, Route, WeatherObservation

Response = TypeVar("Response")
Position = tuple[float, float]  # latitude, longitude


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
    ) -> events.PublishResponse:
        """The response's `rejected` names each item that was refused."""
        request = events.PublishRequest(
            check_ins=check_ins, queries=queries, places=places, weather=weather
        )
        return self._call(self._events.Publish, request)

    def check_in(
        self, user_id: str, place_id: str, time: datetime | None = None, event_id: str = ""
    ) -> None:
        stamp = _timestamp(time or datetime.now(UTC))
        check_in = CheckIn(event_id=event_id, user_id=user_id, place_id=place_id, event_time=stamp)
        if rejected := self.publish(check_ins=[check_in]).rejected:
            raise InvalidInput(rejected[0].reason)

    def get_user(self, user_id: str) -> events.GetUserResponse:
        return self._call(self._events.GetUser, events.GetUserRequest(user_id=user_id))

    def delete_user(self, user_id: str) -> None:
        self._call(self._events.DeleteUser, events.DeleteUserRequest(user_id=user_id))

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
        self,
        user_id: str,
        *,
        limit: int = 10,
        request_time: datetime | None = None,
        visit_time: datetime | None = None,
        location: Position | None = None,
        radius_meters: float = 0,
        categories: Sequence[str] = (),
        exclude_place_ids: Sequence[str] = (),
        exclude_visited: bool = False,
        weather: str = "",
    ) -> recommender.RecommendResponse:
        request = recommender.RecommendRequest(
            user_id=user_id,
            limit=limit,
            request_time=_timestamp(request_time),
            visit_time=_timestamp(visit_time),
            location=_location(location),
            radius_meters=radius_meters,
            categories=categories,
            exclude_place_ids=exclude_place_ids,
            exclude_visited=exclude_visited,
            weather=weather,
        )
        return self._call(self._recommender.Recommend, request)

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
    ) -> recommender.SuggestResponse:
        request = recommender.SuggestRequest(
            user_id=user_id,
            prefix=prefix,
            limit=limit,
            request_time=_timestamp(request_time),
            location=_location(location),
            route=Route(destination=_location(destination), travel_mode=travel_mode),
        )
        return self._call(self._recommender.Suggest, request)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(
        self, method: "grpc.UnaryUnaryMultiCallable[Any, Response]", request: Any
    ) -> Response:
        try:
            return method(request, timeout=self._timeout, metadata=self._metadata)
        except grpc.RpcError as error:
            raise caller_error(error) from None


def _timestamp(moment: datetime | None) -> Timestamp | None:
    if moment is not None and moment.tzinfo is None:
        raise InvalidInput(f"{moment} has no time zone")
    return None if moment is None else clock.timestamp(clock.from_datetime(moment))


def _location(position: Position | None) -> Location | None:
    return None if position is None else Location(latitude=position[0], longitude=position[1])
