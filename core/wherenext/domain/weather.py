"""Weather by grid cell and hour: its stored form, and the table that models look it up in."""

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Ints
from wherenext.domain.codec import parse_stored
from wherenext.v1.resources_pb2 import WeatherObservation
from wherenext.v1.state_pb2 import StoredWeather

# A condition's position is stored, so the order is fixed.
CONDITIONS = (
    *("Unknown", "Clear", "Clouds", "Rain", "Drizzle", "Thunderstorm", "Snow", "Mist"),
    *("Fog", "Haze", "Smoke", "Dust", "Sand", "Ash", "Squall", "Tornado"),
)
CONDITION_CODES = {name.lower(): code for code, name in enumerate(CONDITIONS)}

_CELL_DEGREES = 0.25  # 28 km from north to south
_COLUMNS = round(360 / _CELL_DEGREES)
_DAYS = clock.END_OF_TIME // clock.DAY
# A cell with no observation of its own takes a neighbour's, the nearer ones first.
_NEIGHBOURS = ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1))


def cell_at(latitude: float, longitude: float) -> int:
    row = int((min(latitude, 89.99) + 90) / _CELL_DEGREES)
    return row * _COLUMNS + int((longitude + 180) / _CELL_DEGREES) % _COLUMNS


def cell_centre(cell: int) -> tuple[float, float]:
    row, column = divmod(cell, _COLUMNS)
    return (row + 0.5) * _CELL_DEGREES - 90, (column + 0.5) * _CELL_DEGREES - 180


def cell_and_day(observation: WeatherObservation) -> tuple[int, int]:
    location = observation.location
    day = clock.micros(observation.event_time) // clock.DAY
    return cell_at(location.latitude, location.longitude), day


def parse_weather(value: bytes | None) -> StoredWeather:
    stored = parse_stored(StoredWeather, value)
    stored.hours.extend([0] * (24 - len(stored.hours)))
    return stored


def apply_observation(stored: StoredWeather, observation: WeatherObservation) -> None:
    """Of an hour's observations, the latest is kept."""
    stored.cell, stored.day = cell_and_day(observation)
    hour, second = divmod(observation.event_time.seconds % 86400, 3600)
    packed = second * len(CONDITIONS) + CONDITION_CODES[observation.condition.lower()]
    stored.hours[hour] = max(stored.hours[hour], packed)


class WeatherTable:
    def __init__(self) -> None:
        self._days: dict[tuple[int, int], bytes] = {}
        self.newest = 0  # the start of the latest hour that was observed
        self._index: tuple[Ints, Ints] | None = None

    def put(self, stored: StoredWeather) -> None:
        self._days[stored.cell, stored.day] = bytes(h % len(CONDITIONS) for h in stored.hours)
        self._index = None
        hour = max((hour for hour, packed in enumerate(stored.hours) if packed), default=0)
        self.newest = max(self.newest, stored.day * clock.DAY + hour * clock.HOUR)

    def lookup(self, cells: Ints, times: Ints) -> Ints:
        """Condition codes, 0 where nothing was observed."""
        if not self._days:
            return np.zeros(times.shape, np.int64)
        if self._index is None:
            self._index = self._build_index()
        keys, conditions = self._index
        days, hours = np.divmod(times // clock.HOUR, 24)
        wanted = cells * _DAYS + days
        found = keys[:-1].searchsorted(wanted)
        codes: Ints = (conditions[found, hours] * (keys[found] == wanted)).astype(np.int64)
        return codes

    def _build_index(self) -> tuple[Ints, Ints]:
        cells, days = np.array(list(self._days)).T
        observed = np.frombuffer(b"".join(self._days.values()), np.uint8).reshape(-1, 24)
        rows, columns = np.divmod(cells, _COLUMNS)
        reach = [
            ((rows + north) * _COLUMNS + (columns + east) % _COLUMNS) * _DAYS + days
            for north, east in _NEIGHBOURS
        ]
        keys = np.unique(reach)
        conditions = np.zeros((len(keys), 24), np.uint8)
        for reached in map(keys.searchsorted, reach):
            conditions[reached] = np.where(conditions[reached], conditions[reached], observed)
        return keys, conditions
