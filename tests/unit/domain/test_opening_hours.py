import random
from datetime import datetime

import pytest

from wherenext.common import clock
from wherenext.domain.opening_hours import is_open, is_readable
from wherenext.v1.resources_pb2 import Location, Place

NEW_YORK, BERLIN, DELHI, SVALBARD = (40.75, -73.99), (52.52, 13.4), (28.6, 77.2), (78.22, 15.63)
BAR = "Mo-Th 17:00-01:00; Fr-Sa 17:00-03:00; Su 12:00-20:00"


def at(hours, position, time):
    location = Location(latitude=position[0], longitude=position[1])
    place = Place(opening_hours=hours, location=location)
    return is_open(place, clock.from_datetime(datetime.fromisoformat(time)))


@pytest.mark.parametrize(
    ("hours", "position", "time", "expected"),
    [
        ("09:00-17:00", NEW_YORK, "2026-03-07T13:30Z", False),
        ("09:00-17:00", NEW_YORK, "2026-03-08T13:30Z", True),  # summer time has begun
        ("09:00-17:00", DELHI, "2026-03-08T03:29Z", False),
        ("09:00-17:00", DELHI, "2026-03-08T03:30Z", True),
        ("01:00-02:00", NEW_YORK, "2026-11-01T05:30Z", True),  # this hour comes twice
        ("01:00-02:00", NEW_YORK, "2026-11-01T06:30Z", True),
        ("24/7; PH off", BERLIN, "2026-10-03T12:00+02:00", False),
        ("24/7; PH off", NEW_YORK, "2026-10-03T12:00-04:00", True),
        ("24/7; PH off", DELHI, "2026-10-03T12:00+05:30", True),  # the library has no calendar
        ("sunrise-sunset", BERLIN, "2026-06-21T21:00+02:00", True),
        ("sunrise-sunset", BERLIN, "2026-12-21T16:30+01:00", False),
        ("sunrise-sunset", SVALBARD, "2026-06-21T12:00+02:00", True),
        (BAR, NEW_YORK, "2026-01-09T00:30-05:00", True),  # Thursday's night
        (BAR, NEW_YORK, "2026-01-09T01:00-05:00", False),
        (BAR, NEW_YORK, "2026-01-11T02:59-05:00", True),  # Saturday's
        (BAR, NEW_YORK, "2026-01-12T00:30-05:00", False),  # Sunday has none
        (BAR, NEW_YORK, "2026-01-12T16:59-05:00", False),
        ("11:00-26:00; Su off", NEW_YORK, "2026-01-11T01:00-05:00", True),
        ("11:00-26:00; Su off", NEW_YORK, "2026-01-12T01:00-05:00", False),
        ("11:00-02:00; Sa 11:00-20:00", NEW_YORK, "2026-01-11T01:00-05:00", False),
        ("11:00-02:00; Sa 11:00-20:00", NEW_YORK, "2026-01-10T23:59-05:00", False),
        ("24/7; Su 10:00-02:00", NEW_YORK, "2026-01-11T05:00-05:00", False),
        ("Mo-Th, Su 11:00-21:00", NEW_YORK, "2026-01-12T03:00-05:00", False),
        ("Mo 09:00-10:00, Su 11:00-21:00", NEW_YORK, "2026-01-12T09:00-05:00", True),
        ("Su off", NEW_YORK, "2026-01-11T12:00-05:00", False),
        ("Su off", NEW_YORK, "2026-01-12T12:00-05:00", None),
        ("closed", NEW_YORK, "2026-01-12T12:00-05:00", False),
        ('"by appointment"', NEW_YORK, "2026-01-12T12:00-05:00", None),
        ("10am to 5pm", NEW_YORK, "2026-01-12T12:00-05:00", None),
        ("", NEW_YORK, "2026-01-12T12:00-05:00", None),
    ],
)
def test_hours_are_judged_where_the_place_is(hours, position, time, expected):
    assert at(hours, position, time) is expected


def test_a_place_without_a_location_has_no_local_time():
    assert is_open(Place(opening_hours="24/7"), 0) is None


def test_no_text_raises_and_an_unreadable_one_is_unknown():
    pieces = "Mo|Su[-1]|PH|easter|Feb 30|Dec 31|-|+|,|;| | |9999| +32767 days|week 53|/2|off"
    pieces += '|22:00-02:00|00:00-48:00|24:00-24:00|9:00-9:00|(sunset+23:59)|dawn|"x"|24/7'
    chance, answers = random.Random(0), set()
    for _ in range(5000):
        hours = "".join(chance.choices(pieces.split("|"), k=chance.randint(1, 5)))
        time = chance.choice(["1970-01-01T00:00Z", "2026-12-31T23:59Z", "2099-12-31T12:00Z"])
        answers.add((is_readable(hours), at(hours, chance.choice([NEW_YORK, SVALBARD]), time)))
    assert answers == {(False, None), (True, None), (True, False), (True, True)}
