import random

import numpy as np

from tests.support.builders import MADRID, NOW, TOKYO, place
from wherenext.common import clock
from wherenext.domain.opening_hours import is_open
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.opening_table import IS_OPEN
from wherenext.v1.resources_pb2 import Location

SPOTS = [
    *(MADRID, TOKYO, Location(latitude=40.75, longitude=-73.99)),
    *(Location(latitude=27.7, longitude=85.3), Location(latitude=1.87, longitude=-157.4)),
]


def random_hours(chance):
    def time():
        return f"{chance.randrange(24):02}:{chance.choice([0, 0, 30, 15, 59]):02}"

    def rule():
        days = chance.choice(["", "Mo-Fr", "Sa, Su", "Fr", "We-Mo", "Su", "PH", "Jun-Aug"])
        spans = [f"{time()}-{time()}", f"{time()}-26:00", f"{time()}+", "off", "sunrise-sunset"]
        return f"{days} {chance.choices(spans, [8, 1, 1, 2, 1])[0]}".strip()

    return chance.choice(["; ", ", "]).join(rule() for _ in range(chance.randint(1, 3)))


def test_the_table_agrees_with_judging_one_place():
    chance, catalogue = random.Random(0), Catalogue()
    for number in range(600):  # the second half replaces the first
        hours = "whenever" if number % 50 == 0 else random_hours(chance)
        catalogue.put(place(str(number % 300), chance.choice(SPOTS), opening_hours=hours), 0)
    times = np.array([NOW + chance.randrange(366 * clock.DAY) for _ in range(40)])
    rows = np.tile(np.arange(1, len(catalogue)), (len(times), 1))
    minutes = catalogue.local_minutes(rows, times)
    states = catalogue.opening.states(catalogue.schedules[rows], minutes)
    for time, line in zip(times.tolist(), states.tolist(), strict=True):
        assert [IS_OPEN[s] for s in line] == [is_open(p, time) for p in catalogue.places[1:]]


def test_places_share_a_line_which_goes_with_the_last_of_them():
    catalogue = Catalogue()
    for hour in range(1, 20):
        for name, spot in (("here", MADRID), ("there", TOKYO)):
            catalogue.put(place(name, spot, opening_hours=f"00:00-{hour:02}:00"), 0)
    assert len(catalogue.opening) == 1 and catalogue.schedules.max() <= 2
