"""Serves the map page. It holds no data of its own: the page calls the API like any app."""

from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from wherenext.domain.weather import CONDITIONS
from wherenext.settings import Settings

_PAGE = Path(__file__).with_name("page")
_LEAFLET = Path(str(files("js_lib_leaflet")), "static", "js_lib_leaflet")
_WEATHER_CREDITS = {
    "openweathermap": {"text": "Weather data by OpenWeather", "url": "https://openweathermap.org/"},
    "open-meteo": {"text": "Weather data by Open-Meteo.com", "url": "https://open-meteo.com/"},
}


@dataclass(frozen=True)
class DemoHints:
    """Which users and which time the page offers, for a system started on a data folder."""

    users: dict[str, str] = field(default_factory=dict)  # each one's time zone
    end_ms: int = 0  # the newest event
    is_generated: bool = False


def add_map_page(app: web.Application, settings: Settings, hints: DemoHints) -> None:
    tiles = urlsplit(settings.map_tiles_url)
    tile_servers = f"{tiles.scheme}://{tiles.netloc.replace('{s}', '*')}"
    policy = (
        f"default-src 'self'; img-src 'self' data: {tile_servers}; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    needs_token = bool(settings.service_key_list)
    setup = {
        # Without a token no one may learn who the users are.
        "users": [] if needs_token else list(hints.users.items()),
        "is_generated": hints.is_generated,
        "end_ms": hints.end_ms,
        "needs_token": needs_token,
        "conditions": CONDITIONS[1:],
        "tiles_url": settings.map_tiles_url,
        "tiles_credit": {"text": settings.map_tiles_credit, "url": settings.map_tiles_credit_url},
        # A tile server learns which streets are looked at, so real data starts without one.
        "shows_tiles": hints.is_generated or settings.map_shows_tiles,
        "weather_credit": _WEATHER_CREDITS.get(settings.weather_provider),
    }

    async def index(_: web.Request) -> web.FileResponse:
        headers = {"Content-Security-Policy": policy, "Referrer-Policy": "strict-origin"}
        return web.FileResponse(_PAGE / "index.html", headers=headers)

    async def setup_json(_: web.Request) -> web.Response:
        return web.json_response(setup, headers={"Cache-Control": "no-store"})

    app.router.add_get("/", index)
    app.router.add_get("/setup.json", setup_json)
    app.router.add_static("/page", _PAGE)
    app.router.add_static("/leaflet", _LEAFLET)
