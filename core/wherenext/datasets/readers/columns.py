"""Which of a file's columns holds each field."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from wherenext.domain.place_fields import PLACE_COLUMNS, PLACE_FIELDS
from wherenext.errors import InvalidInput

# Each field's usual names, in order of preference, without case, spaces or punctuation.
_NAMES = {
    "event_id": "eventid checkinid queryid",
    "user_id": "userid user uid customerid accountid",
    "place_id": "placeid venueid poiid locationid spotid itemid place venue poi",
    "time": "time eventtime timestamp utctimestamp utctime checkintime datetime ts createdat",
    "update_time": "updatetime updatedat",
    "latitude": "latitude lat locationlatitude locationlat",
    "longitude": "longitude lon lng long locationlongitude locationlon locationlng",
    **{
        field.name: f"{field.name.replace('_', '')} {field.aliases}"
        for field in PLACE_FIELDS
        if field.name in PLACE_COLUMNS
    },
    "query": "query text querytext searchterm searchquery",
    "destination_latitude": "destinationlatitude routedestinationlatitude",
    "destination_longitude": "destinationlongitude routedestinationlongitude",
    "travel_mode": "travelmode routetravelmode",
    "condition": "condition weather",
}
FIELDS = tuple(_NAMES)
REQUIRED = {
    "checkins": ("user_id", "place_id", "time"),
    "queries": ("user_id", "time", "query"),
    "places": ("place_id", "latitude", "longitude"),
    "weather": ("time", "latitude", "longitude", "condition"),
}

Row = dict[str, str]  # by field; a field with no column is left out


class Line(NamedTuple):
    number: int  # the line of a text file; otherwise the row or the feature, from 1
    row: Row
    raw: object  # as the file has it
    problem: str = ""


@dataclass(frozen=True)
class Layout:
    """What the user has said about a file."""

    kinds: Sequence[str] = tuple(REQUIRED)  # what it may hold
    mapping: Mapping[str, str] = field(default_factory=dict)  # the column of a field
    header: Sequence[str] = ()  # for a file that has none
    encoding: str = "utf-8-sig"

    def positions(self, header: Sequence[str]) -> dict[str, int]:
        return _positions(tuple(header), tuple(self.mapping.items()))

    def missing(self, found: Mapping[str, object]) -> list[str]:
        """Nothing if the fields make up a kind; otherwise what the closest kinds each lack."""
        # A file with users in it is never a plain list of places.
        kinds = [k for k in self.kinds if "user_id" in REQUIRED[k] or "user_id" not in found]
        lacks = [[name for name in REQUIRED[k] if name not in found] for k in kinds or self.kinds]
        least = min(map(len, lacks))
        return [" and ".join(lack) for lack in lacks if len(lack) == least > 0]


def describe_missing(missing: Sequence[str]) -> str:
    return (
        f"no column named {', or '.join(dict.fromkeys(missing))}: rename one, or give "
        "`wherenext convert` --map, or --columns for a file with no header"
    )


@lru_cache(maxsize=1024)
def _positions(header: tuple[str, ...], mapping: tuple[tuple[str, str], ...]) -> dict[str, int]:
    names = list(map(_plain, header))
    chosen = {name: _plain(column) for name, column in mapping}
    positions = {}
    for name, usual in _NAMES.items():
        accepted = (
            [chosen[name]]
            if name in chosen
            else [n for n in usual.split() if n not in chosen.values()]
        )
        if name == "place_id" and "user_id" not in positions and name not in chosen:
            accepted += "id", "osmid"  # in a file of events, these would be the event's
        if column := next((column for column in accepted if column in names), None):
            if names.count(column) > 1:
                raise InvalidInput(f"two columns are named {header[names.index(column)]}: keep one")
            positions[name] = names.index(column)
    return positions


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
