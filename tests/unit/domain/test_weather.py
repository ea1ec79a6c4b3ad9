import numpy as np

from tests.support.builders import MADRID, at, north_of
from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain.weather import CONDITIONS, cell_at
from wherenext.v1.resources_pb2 import WeatherObservation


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
