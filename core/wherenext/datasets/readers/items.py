"""From a row of values to the message that Publish takes."""

from collections.abc import Callable
from typing import Any

from wherenext.common import clock
from wherenext.domain import place_fields
from wherenext.v1.resources_pb2 import (
    CheckIn,
    Interaction,
    Location,
    Place,
    Query,
    Route,
    WeatherObservation,
)

Values = dict[str, Any]  # by the columns of a data folder's file


def _check_in(row: Values) -> CheckIn:
    return CheckIn(place_id=row["place_id"], **_of_event(row))


def _interaction(row: Values) -> Interaction:
    return Interaction(place_id=row["place_id"], kind=row["kind"], **_of_event(row))


def _query(row: Values) -> Query:
    destination, mode = _location(row, "destination_"), row["travel_mode"]
    route = Route(destination=destination, travel_mode=mode) if destination or mode else None
    return Query(text=row["query"], location=_location(row), route=route, **_of_event(row))


def _place(row: Values) -> Place:
    time = row["update_time"]
    stamp = None if time is None else clock.timestamp(time)
    return place_fields.from_row(
        row, place_id=row["place_id"], update_time=stamp, undated=time is None
    )


def _observation(row: Values) -> WeatherObservation:
    time = clock.timestamp(row["time"])
    return WeatherObservation(event_time=time, location=_location(row), condition=row["condition"])


def _of_event(row: Values) -> Values:
    ids = {name: row[name] for name in ("event_id", "user_id", "list_id")}
    return ids | {"event_time": clock.timestamp(row["time"])}


def _location(row: Values, start: str = "") -> Location | None:
    latitude, longitude = row[f"{start}latitude"], row[f"{start}longitude"]
    return None if latitude is None else Location(latitude=latitude, longitude=longitude)


ITEM_OF: dict[str, Callable[[Values], Any]] = {
    "checkins": _check_in,
    "queries": _query,
    "interactions": _interaction,
    "places": _place,
    "weather": _observation,
}
