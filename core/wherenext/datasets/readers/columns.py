"""Which of a file's columns holds each field."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from wherenext.datasets.readers.values import DateOrder
from wherenext.domain.place_fields import PLACE_COLUMNS, PLACE_FIELDS

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
ATTRIBUTE = "attributes."  # starts the name of a field that is one attribute

# Each field's usual names, in order of preference, without case, spaces or punctuation.
_POSITION = {
    "latitude": "latitude lat locationlatitude locationlat centerlat coordinateslatitude",
    "longitude": "longitude lon lng long locationlongitude locationlon locationlng centerlon"
    " coordinateslongitude",
    "geometry": "geometry geom thegeom wkt wkb wkbgeometry geometrywkt",
}
_VISIT_TIMES = "eventtime checkintime visittime visitedat checkedinat"
_TIME = {
    "time": f"time eventtime timestamp utctimestamp utctime {_VISIT_TIMES} datetime ts createdat",
    "date": "date eventdate checkindate visitdate day",
}
_PLACE_IDS = "placeid venueid poiid locationid spotid itemid"
_OTHER_PLACE_IDS = "businessid fsqplaceid fsqid place venue poi"
_EVENT = {
    "event_id": "eventid checkinid queryid interactionid",
    "list_id": "listid",
    "user_id": "userid user uid customerid accountid",
    "place_id": f"{_PLACE_IDS} {_OTHER_PLACE_IDS}",  # a bare `id` would be the event's
    "kind": "interactiontype interactionkind eventtype eventname eventkind actiontype interaction"
    " event action kind type activitytype activity",
    **_TIME,
    **_POSITION,
    "query": "query querytext searchterm searchquery",
    "destination_latitude": "destinationlatitude routedestinationlatitude",
    "destination_longitude": "destinationlongitude routedestinationlongitude",
    "travel_mode": "travelmode routetravelmode",
}
_WEATHER = {**_TIME, **_POSITION, "condition": "condition weather"}
_DETAILS = {
    **{
        field.name: f"{field.name.replace('_', '')} {field.aliases}"
        for field in PLACE_FIELDS
        if field.name in PLACE_COLUMNS
    },
    "house_number": "housenumber streetnumber addrhousenumber addresshousenumber",
    "street": "street streetname addrstreet addressstreet",
    "city": "city town locality addrcity addresscity locationcity",
    "region": "state province addrstate addressstate locationstate",
    "postcode": "postcode postalcode zip zipcode addrpostcode addresspostcode addresszip",
    **{day: f"hours{day} openinghours{day} {day}hours {day}" for day in DAYS},
    f"{ATTRIBUTE}rating": "rating stars avgrating averagerating",
    f"{ATTRIBUTE}review_count": "reviewcount reviewscount numreviews userratingstotal ratingcount",
    f"{ATTRIBUTE}price": "price pricerange pricelevel",
    f"{ATTRIBUTE}phone": "phone phonenumber telephone tel",
    f"{ATTRIBUTE}website": "website homepage",
    f"{ATTRIBUTE}cuisine": "cuisine",
    f"{ATTRIBUTE}wheelchair": "wheelchair wheelchairaccessible",
}


def _of_a_place(names: str) -> str:
    owners = "place", "venue", "poi", "location", "business"
    return " ".join(owner + name for name in names.split() for owner in owners)


_PLACE = {
    "place_id": f"{_PLACE_IDS} id osmid {_OTHER_PLACE_IDS}",
    "update_time": "updatetime updatedat",
    **{name: f"{usual} {_of_a_place(usual)}" for name, usual in (_POSITION | _DETAILS).items()},
}
# Beside a user, a bare `name`, `phone` or `private` is as likely the user's or the visit's.
_MENTION = {name: _of_a_place(usual) for name, usual in _DETAILS.items()}
_MENTION["category"] += " category categoryname"
_MENTION["categories"] += " categories"
_EVENT |= {name: _PLACE[name] for name in _POSITION}

FIELDS = tuple(_EVENT | _PLACE | _WEATHER)
PLACE_DETAILS = tuple(_DETAILS)
REQUIRED = {
    "checkins": ("user_id", "place_id", "time"),
    "queries": ("user_id", "time", "query"),
    "interactions": ("user_id", "place_id", "kind", "time"),
    "places": ("place_id", "latitude", "longitude"),
    "weather": ("time", "latitude", "longitude", "condition"),
}
_STAND_INS = {"time": "date", "latitude": "geometry", "longitude": "geometry"}
_EVENTS = ("checkins", "queries", "interactions")

Columns = dict[str, list[str]]  # by field; a row's value is in the first that is not empty


@dataclass(frozen=True)
class Layout:
    """What the user has said about the files."""

    kinds: Sequence[str] = tuple(REQUIRED)  # what they may hold
    mapping: Mapping[str, str] = field(default_factory=dict)  # a field's column, where there is one
    header: Sequence[str] = ()  # for a file that has none
    encoding: str = "utf-8-sig"
    date_order: DateOrder | None = None
    kept: Sequence[str] = ()  # columns that become attributes; "*" for all that feed no field
    ignored: Sequence[str] = ()
    words: Mapping[str, str] = field(default_factory=dict)  # each one's kind of event; `plain`

    def resolve(self, header: Sequence[str]) -> tuple[list[str], Columns]:
        """The kinds that the file comes closest to holding, and their fields' columns."""
        events = self.find(header, _EVENT | _MENTION)
        is_note = "place_id" in events and "kind" not in events and "checkins" in self.kinds
        if not is_note:  # `text` on a visit is no search
            events = self.find(header, {"query": "text"}) | events
        may_be = [kind for kind in _EVENTS if kind in self.kinds]
        if may_be and ("user_id" in events or _are_visits(events) or len(self.kinds) == 1):
            return may_be, events
        weather = self.find(header, _WEATHER)
        if "places" not in self.kinds or (
            "weather" in self.kinds and not lacks("weather", weather)
        ):
            return ["weather"], weather
        return ["places"], self.find(header, _PLACE)

    def find(self, header: Sequence[str], usual: Mapping[str, str]) -> Columns:
        by_name: Columns = {}
        for column in header:
            if not self.is_ignored(column):
                by_name.setdefault(plain(column), []).append(column)
        chosen = {name: plain(column) for name, column in self.mapping.items()}
        found = {}
        for name, names in usual.items():
            free = [n for n in names.split() if n not in chosen.values() or name == "name"]
            if match := next((n for n in (chosen.get(name), *free) if n in by_name), None):
                found[name] = by_name[match]
        return found

    def mapped(self, header: Sequence[str]) -> Columns:
        return self.find(header, dict.fromkeys(self.mapping, ""))

    def is_ignored(self, column: str) -> bool:
        return plain(column) in map(plain, self.ignored)

    def is_kept(self, column: str, is_used: bool) -> bool:
        is_named = plain(column) in map(plain, self.kept)
        is_wanted = is_named or ("*" in self.kept and not is_used)
        return is_wanted and bool(plain(column)) and not self.is_ignored(column)


def _are_visits(found: Columns) -> bool:
    """Whether rows that name no user are still events: they refer to a place, at a time."""
    if "time" not in found or "place_id" not in found:
        return False
    return "." in found["place_id"][0] or plain(found["time"][0]) in _VISIT_TIMES.split()


def lacks(kind: str, found: Collection[str]) -> list[str]:
    return [f for f in REQUIRED[kind] if f not in found and _STAND_INS.get(f) not in found]


def describe_missing(kinds: Sequence[str], found: Collection[str]) -> str:
    """Empty if the fields make up one of the kinds."""
    least = min(len(lacks(kind, found)) for kind in kinds)
    if not least:
        return ""
    closest = (" and ".join(lack) for k in kinds if len(lack := lacks(k, found)) == least)
    return (
        f"no column named {', or '.join(dict.fromkeys(closest))}: rename one, or give "
        "`wherenext convert` --map, or --columns for a file with no header"
    )


@lru_cache(maxsize=65536)
def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
