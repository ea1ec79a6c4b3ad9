"""What is asked of each weather service, and how its reply is read."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from wherenext.common import clock
from wherenext.domain.weather import CONDITION_CODES

# WMO 4677, as Open-Meteo uses it.
_WMO_CODES = {
    "Clear": (0, 1),
    "Clouds": (2, 3),
    "Fog": (45, 48),
    "Drizzle": (51, 53, 55, 56, 57),
    "Rain": (61, 63, 65, 66, 67, 80, 81, 82),
    "Snow": (71, 73, 75, 77, 85, 86),
    "Thunderstorm": (95, 96, 99),
}
_WMO_CONDITIONS = {code: name for name, codes in _WMO_CODES.items() for code in codes}


class Provider(NamedTuple):
    url: str
    calls_per_minute: int  # on the free plan
    calls_per_day: int
    parameters: Callable[[float, float, str], dict[str, Any]]  # from latitude, longitude and key
    condition: Callable[[Any, int], str]  # from the reply and the time; raises if it is not there


def _openweathermap_parameters(latitude: float, longitude: float, key: str) -> dict[str, Any]:
    return {"lat": latitude, "lon": longitude, "appid": key}


def _openweathermap_condition(reply: Any, _: int) -> str:
    group: str = reply["weather"][0]["main"]  # the first is the primary one
    if group.lower() not in CONDITION_CODES:
        raise ValueError("unknown condition")
    return group


def _open_meteo_parameters(latitude: float, longitude: float, key: str) -> dict[str, Any]:
    asked = {"latitude": latitude, "longitude": longitude, "hourly": "weather_code"}
    return asked | {"forecast_days": 1} | ({"apikey": key} if key else {})


def _open_meteo_condition(reply: Any, now: int) -> str:
    local = datetime.fromtimestamp(now // clock.SECOND + reply["utc_offset_seconds"], UTC)
    hour = reply["hourly"]["time"].index(f"{local:%Y-%m-%dT%H}:00")
    return _WMO_CONDITIONS[reply["hourly"]["weather_code"][hour]]


PROVIDERS = {
    "openweathermap": Provider(
        "https://api.openweathermap.org/data/2.5/weather",
        calls_per_minute=60,
        calls_per_day=1_000_000 // 31,
        parameters=_openweathermap_parameters,
        condition=_openweathermap_condition,
    ),
    "open-meteo": Provider(
        "https://api.open-meteo.com/v1/forecast",
        calls_per_minute=600,
        calls_per_day=300_000 // 31,  # its monthly limit is tighter than its 10,000 a day
        parameters=_open_meteo_parameters,
        condition=_open_meteo_condition,
    ),
}
