import random
import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import MADRID, at, north_of
from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain.weather import (
    CONDITIONS,
    WeatherTable,
    apply_observation,
    as_observations,
    cell_at,
    parse_weather,
)
from wherenext.v1.resources_pb2 import Location, WeatherObservation
from wherenext.v1.state_pb2 import StoredWeather

ROWS, COLUMNS, LAST_DAY = 720, 1440, clock.END_OF_TIME // clock.DAY - 1
NEAREST_FIRST = (0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)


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


@given(
    st.builds(Location, latitude=st.floats(-90, 90), longitude=st.floats(-180, 180)),
    st.dictionaries(st.integers(0, 86399), st.sampled_from(CONDITIONS[1:]), min_size=1),
)
def test_a_stored_day_gives_back_observations_that_store_the_same(location, skies):
    stored, again = parse_weather(None), parse_weather(None)
    for second, condition in skies.items():
        time = clock.timestamp(20_000 * clock.DAY + second * clock.SECOND)
        apply_observation(
            stored, WeatherObservation(event_time=time, location=location, condition=condition)
        )
    for observation in as_observations(stored):
        apply_observation(again, observation)
    assert again == stored


def plain_lookup(latest, cell, day, hour):
    row, column = divmod(cell, COLUMNS)
    sources = ((row - north) * COLUMNS + (column - east) % COLUMNS for north, east in NEAREST_FIRST)
    codes = (latest[s, day].hours[hour] % len(CONDITIONS) for s in sources if (s, day) in latest)
    return next(filter(None, codes), 0)


@given(st.integers(0, 10**6))
def test_the_table_holds_each_days_last_update_whatever_the_order_and_the_lookups_between(seed):
    chance, table, latest = random.Random(seed), WeatherTable(), {}
    # At both poles, and across the date line.
    rows, columns = (0, 1, 2, 400, 401, ROWS - 2, ROWS - 1), (COLUMNS - 2, COLUMNS - 1, 0, 1)
    cells = [row * COLUMNS + column for row in rows for column in columns]
    days = [0, LAST_DAY, *chance.sample(range(LAST_DAY), chance.choice([1, 20]))]
    for updates in chance.choices([0, 1, 5, 30, 400], [5, 5, 5, 5, 1], k=5):
        for _ in range(updates):
            hours = chance.choices([0, 0, 16, 1, 3, 22, 15], k=24)
            day = StoredWeather(cell=chance.choice(cells), day=chance.choice(days), hours=hours)
            table.put(day)
            latest[day.cell, day.day] = day
        asked = [(cell, chance.choice(days), chance.randrange(24)) for cell in cells * 3]
        cell, day, hour = np.array(asked).T
        found = table.lookup(
            cell, day * clock.DAY + hour * clock.HOUR + chance.randrange(clock.HOUR)
        )
        assert found.tolist() == [plain_lookup(latest, *each) for each in asked]


def test_an_update_works_on_its_own_days_and_not_on_the_history():
    table, cells = WeatherTable(), np.arange(20) * 5000
    for day in range(365):
        for cell in cells.tolist():
            table.put(StoredWeather(cell=cell, day=day, hours=[1] * 24))
    assert table.lookup(cells, cells * 0).all()
    tracemalloc.start()
    table.put(StoredWeather(cell=5000, day=365, hours=[3] * 24))
    codes = table.lookup(cells[:2], np.full(2, 365 * clock.DAY))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert codes.tolist() == [0, 3] and peak < 50_000  # the history takes megabytes
