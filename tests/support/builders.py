"""Short ways to make events, places and tokens."""

import time

import jwt

from wherenext.common import clock
from wherenext.domain.visibility import MIN_USERS_TO_GO_PUBLIC
from wherenext.storage.log import ConsumedRecord
from wherenext.v1.resources_pb2 import CheckIn, Interaction, Location, Place, Query
from wherenext.v1.state_pb2 import StoredWindow

NOW = 1_750_000_000 * clock.SECOND  # Sunday 15 June 2025, 15:06 UTC
MADRID = Location(latitude=40.4168, longitude=-3.7038)
TOKYO = Location(latitude=35.68, longitude=139.76)


ENOUGH = MIN_USERS_TO_GO_PUBLIC
LATER_WINDOW = StoredWindow(format_version=99).SerializeToString()
SERVICE_KEY, JWT_SECRET = "service-key-" * 4, "shared-secret-" * 5
WITH_TOKENS = {"service_keys": SERVICE_KEY, "jwt_issuer": "the-app", "jwt_audience": "wherenext"}
WITH_SECRET = WITH_TOKENS | {"jwt_secret": JWT_SECRET}


def token_of(user, key=JWT_SECRET, algorithm="HS256", kid=None, **changes):
    claims = {"sub": user, "iss": "the-app", "aud": "wherenext", "exp": time.time() + 600} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, key, algorithm, kid and {"kid": kid})


def at(minutes):
    return clock.timestamp(NOW + int(minutes * clock.MINUTE))


def north_of(location, km):
    return Location(latitude=location.latitude + km / 111.195, longitude=location.longitude)


def check_in(user, place_id, minutes=0, **fields):
    return CheckIn(user_id=user, place_id=place_id, event_time=at(minutes), **fields)


def query(user, text, minutes=0, **fields):
    return Query(user_id=user, text=text, event_time=at(minutes), **fields)


def interaction(user, kind, place_id, minutes=0, **fields):
    return Interaction(user_id=user, kind=kind, place_id=place_id, event_time=at(minutes), **fields)


def place(place_id, location=MADRID, **fields):
    return Place(**{"place_id": place_id, "name": place_id, "location": location, **fields})


def crowd_at(place_id, people=ENOUGH):
    return [check_in(f"visitor-{number}", place_id) for number in range(people)]


def ids(response):
    return [entry.place_id for entry in response.places]


async def nothing():
    pass


def consumed(records, time=NOW):
    """Produced records, as the log would hand them over."""
    return [ConsumedRecord(each.topic, 0, n, time, each.value) for n, each in enumerate(records)]
