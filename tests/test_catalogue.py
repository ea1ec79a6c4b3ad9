from datetime import datetime
from itertools import permutations
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import MADRID, NOW, TOKYO, at, north_of, place
from wherenext.common import clock, geo
from wherenext.datasets.dataset import Dataset
from wherenext.domain.places import apply_update, is_home, parse_place
from wherenext.domain.weather import CONDITIONS, cell_at
from wherenext.v1.resources_pb2 import Place, WeatherObservation

ZONES = clock.Zones()
CITIES = {
    "America/New_York": (40.75, -73.99),
    "Asia/Kathmandu": (27.7, 85.32),
    "Australia/Sydney": (-33.87, 151.2),
}


def test_the_newest_update_wins_and_an_omitted_flag_stays_in_any_order():
    updates = [
        place("p", name="Old", private=True, hidden=True, update_time=at(1)),
        Place(place_id="p", hidden=False, update_time=at(2)),
        place("p", TOKYO, name="New", update_time=at(3)),
    ]
    for order in permutations(updates):
        stored = parse_place(None)
        for update in order:
            apply_update(stored, update, received=NOW)
        assert stored.place == place("p", TOKYO, name="New", private=True, hidden=False)


@pytest.mark.parametrize(
    "category", ["Home (private)", "HOME", "Residential Building (Apartment / Condo)", "house"]
)
def test_dwellings_are_homes(category):
    assert is_home(category)


@pytest.mark.parametrize("category", ["Furniture / Home Store", "Steakhouse", "Opera House", ""])
def test_businesses_are_not_homes(category):
    assert not is_home(category)


@given(
    st.sampled_from(list(CITIES)), st.integers(1, 4 * 10**9) | st.integers(1331449000, 1331449400)
)
def test_hours_are_local_to_the_place(zone, second):
    local = datetime.fromtimestamp(second, ZoneInfo(zone))
    [hour] = ZONES.hour_of_week(
        np.array([ZONES.at(*CITIES[zone])]), np.array([second * clock.SECOND])
    )
    assert hour == pytest.approx(local.weekday() * 24 + local.hour + local.minute / 60, abs=0.02)


def test_distances_follow_the_surface():
    london, sydney = np.array(geo.point(51.5074, -0.1278)), np.array(geo.point(-33.8688, 151.2093))
    assert geo.surface_meters(london, sydney) == pytest.approx(16_994_000, rel=1e-3)


def test_weather_comes_from_the_hours_latest_observation_here_or_next_door():
    next_door, far = north_of(MADRID, 28), north_of(MADRID, 200)
    observations = [
        WeatherObservation(event_time=at(minutes), location=location, condition=condition)
        for minutes, location, condition in [
            (10, MADRID, "rain"),
            (0, MADRID, "Clear"),
            (0, next_door, "Fog"),
            (60, next_door, "Snow"),
        ]
    ]
    table = Dataset("", weather=observations).catalogue().weather
    asked = [(MADRID, 0), (next_door, 0), (MADRID, 60), (MADRID, 120), (far, 0)]
    cells = np.array([cell_at(location.latitude, location.longitude) for location, _ in asked])
    codes = table.lookup(cells, np.array([clock.micros(at(minutes)) for _, minutes in asked]))
    assert [CONDITIONS[code] for code in codes] == ["Rain", "Fog", "Snow", "Unknown", "Unknown"]
