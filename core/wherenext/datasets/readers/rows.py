"""Turns a row of text into a checked item."""

import json
from collections.abc import Sequence
from datetime import tzinfo
from pathlib import Path
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from wherenext.common import clock
from wherenext.datasets.readers.columns import Row
from wherenext.datasets.readers.values import is_null, parse_degrees, parse_flag, parse_time
from wherenext.domain import validation
from wherenext.domain.place_fields import PLACE_FIELDS
from wherenext.errors import InvalidInput
from wherenext.v1.resources_pb2 import CheckIn, Location, Place, Query, Route, WeatherObservation


class Converter:
    """For one file."""

    def __init__(self, path: Path, zone: tzinfo | None) -> None:
        self._now, self._zone = clock.now(), zone
        self._saved = min(max(path.stat().st_mtime_ns // 1000, 1), self._now)

    def of(self, kind: str, row: Row) -> Any:
        return getattr(self, f"_{kind}")(row)

    def _checkins(self, row: Row) -> CheckIn:
        check_in = CheckIn(
            event_id=_event_id(row),
            user_id=row["user_id"],
            place_id=row["place_id"],
            event_time=self._time(row, "time"),
        )
        validation.check_check_in(check_in, self._now)
        return check_in

    def _queries(self, row: Row) -> Query:
        destination = _location(row, ("destination_latitude", "destination_longitude"))
        mode = "" if is_null(row.get("travel_mode", "")) else row["travel_mode"]
        query = Query(
            event_id=_event_id(row),
            user_id=row["user_id"],
            text=row["query"],
            event_time=self._time(row, "time"),
            location=_location(row),
            route=Route(destination=destination, travel_mode=mode) if destination or mode else None,
        )
        validation.check_query(query, self._now)
        return query

    def _places(self, row: Row) -> Place:
        dated = not is_null(row.get("update_time", ""))
        values: dict[str, Any] = {"location": _location(row)}
        for field in PLACE_FIELDS:
            if field.type is str:
                values[field.name] = row.get(field.name, "")
            elif field.type in (list, dict, float):
                values[field.name] = json.loads(row.get(field.name) or "null")
            elif field.type is bool:
                values[field.name] = parse_flag(field.name, row.get(field.name, ""))
        given = {type(value) for value in values.values() if value not in ("", None)}
        if Location not in given and given != {bool}:
            # Publish would take it, but in a file it is a place that no one would ever be shown.
            raise InvalidInput(
                "latitude and longitude are required, unless the row sets only flags"
            )
        time = self._time(row, "update_time") if dated else clock.timestamp(self._saved)
        place = Place(place_id=row["place_id"], update_time=time, undated=not dated, **values)
        validation.check_place(place, self._now)
        return place

    def _weather(self, row: Row) -> WeatherObservation:
        observation = WeatherObservation(
            event_time=self._time(row, "time"),
            location=_location(row),
            condition=row["condition"] or "Unknown",
        )
        validation.check_observation(observation, self._now)
        return observation

    def _time(self, row: Row, field: str) -> Timestamp:
        return clock.timestamp(parse_time(field, row[field], self._zone))


def _event_id(row: Row) -> str:
    # An export's NULL taken for an id would make all of a user's events one event.
    text = row.get("event_id", "")
    return "" if is_null(text) else text


def _location(row: Row, fields: Sequence[str] = ("latitude", "longitude")) -> Location | None:
    if all(is_null(row.get(field, "")) for field in fields):
        return None
    latitude, longitude = (parse_degrees(field, row.get(field, "")) for field in fields)
    return Location(latitude=latitude, longitude=longitude)
