"""Weather by grid cell and hour: its stored form, and the table that models look it up in."""

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Ints
from wherenext.domain.codec import parse_stored
from wherenext.domain.day_slots import DaySlots, with_room
from wherenext.v1.resources_pb2 import Location, WeatherObservation
from wherenext.v1.state_pb2 import StoredWeather

# A condition's position is stored, so the order is fixed.
CONDITIONS = (
    *("Unknown", "Clear", "Clouds", "Rain", "Drizzle", "Thunderstorm", "Snow", "Mist"),
    *("Fog", "Haze", "Smoke", "Dust", "Sand", "Ash", "Squall", "Tornado"),
)
CONDITION_CODES = {name.lower(): code for code, name in enumerate(CONDITIONS)}

_CELL_DEGREES = 0.25  # 28 km from north to south
_ROWS, _COLUMNS = round(180 / _CELL_DEGREES), round(360 / _CELL_DEGREES)
_MAX_PENDING = 256  # days of one cell; about a millisecond's work
# A cell with no observation of its own takes a neighbour's, the nearer ones first.
_NEIGHBOURS = np.array(
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)]
)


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


def as_observations(stored: StoredWeather) -> list[WeatherObservation]:
    """Those that would be stored as this again. Each is placed at the centre of the cell."""
    latitude, longitude = cell_centre(stored.cell)
    observations = []
    for hour, packed in enumerate(stored.hours):
        if packed:
            second, code = divmod(packed, len(CONDITIONS))
            time = stored.day * clock.DAY + hour * clock.HOUR + second * clock.SECOND
            observations.append(
                WeatherObservation(
                    event_time=clock.timestamp(time),
                    location=Location(latitude=latitude, longitude=longitude),
                    condition=CONDITIONS[code],
                )
            )
    return observations


class WeatherTable:
    """An update touches only its own day, in its cell and the eight around it."""

    def __init__(self) -> None:
        self.newest = 0  # the start of the latest hour that was observed
        self._pending: dict[tuple[int, int], bytes] = {}  # applied in bulk, which is much faster
        # Neighbours' neighbours reach two rows past each pole. Negative cells count from the end.
        self._slots = DaySlots(cells=(_ROWS + 4) * _COLUMNS)
        # By slot and hour: the cell's own observations, and those with its neighbours' filled in.
        self._observed = np.zeros((1, 24), np.uint8)
        self._conditions = np.zeros((1, 24), np.uint8)

    def put(self, stored: StoredWeather) -> None:
        hours = stored.hours[:]
        self._pending[stored.cell, stored.day] = bytes([h % len(CONDITIONS) for h in hours])
        hour = max((hour for hour, packed in enumerate(hours) if packed), default=0)
        self.newest = max(self.newest, stored.day * clock.DAY + hour * clock.HOUR)
        if len(self._pending) >= _MAX_PENDING:
            self._apply_pending()

    def lookup(self, cells: Ints, times: Ints) -> Ints:
        """Condition codes, 0 where nothing was observed."""
        if self._pending:
            self._apply_pending()
        if not self._slots.count:
            return np.zeros(times.shape, np.int64)
        days, hours = np.divmod(times // clock.HOUR, 24)
        codes: Ints = self._conditions.take(self._slots.find(cells, days) * 24 + hours).astype(
            np.int64
        )
        return codes

    def _apply_pending(self) -> None:
        cells, days = np.array(list(self._pending)).T
        observed = np.frombuffer(b"".join(self._pending.values()), np.uint8).reshape(-1, 24)
        self._pending.clear()

        reached = _moved(cells, _NEIGHBOURS)  # (9, n), of which the first line is `cells`
        slots = self._slots.find_or_add(reached, days)
        self._observed = with_room(self._observed, self._slots.count)
        self._conditions = with_room(self._conditions, self._slots.count)
        self._observed[slots[0]] = observed

        conditions = np.zeros((*slots.shape, 24), np.uint8)
        for sources in self._slots.find(_moved(reached, -_NEIGHBOURS), days):
            conditions += self._observed.take(sources, axis=0) * (conditions == 0)
        self._conditions[slots] = conditions


def _moved(cells: Ints, steps: Ints) -> Ints:
    """The cells after each step north and east: (steps, ...)."""
    rows, columns = np.divmod(cells, _COLUMNS)
    north, east = steps.T.reshape(2, -1, *[1] * cells.ndim)
    moved: Ints = (rows + north) * _COLUMNS + (columns + east) % _COLUMNS
    return moved
