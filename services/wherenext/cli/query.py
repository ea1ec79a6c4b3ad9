"""Commands that call a running system."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any

import typer
from google.protobuf.json_format import MessageToDict
from google.protobuf.timestamp_pb2 import Timestamp

from wherenext.cli.options import Address, Data, Json, Public, Timezone, print_json, settings_with
from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.datasets.publish import describe, load
from wherenext.datasets.readers.values import parse_time, zone_named
from wherenext.errors import InvalidInput
from wherenext.local.printing import print_places, print_suggestions
from wherenext.transport.api import Handler
from wherenext.transport.grpc_client import open_channel, remote_handler
from wherenext.v1.recommender_pb2 import (
    RecommendRequest,
    SuggestRequest,
)
from wherenext.v1.resources_pb2 import Location, Route, Viewport

app = typer.Typer()

Limit = Annotated[int, typer.Option(min=1, max=100)]
Position = Annotated[str | None, typer.Option(metavar="LAT,LON", help="Where the user is.")]
RequestTime = Annotated[str | None, typer.Option(help="Answer as of this time.")]
Texts = list[str] | None
_CORNERS = "SOUTH,WEST,NORTH,EAST"


@app.command("load")
def load_folder(
    data: Data,
    address: Address = None,
    timezone: Timezone = None,
    public: Public = False,
    as_json: Json = False,
) -> None:
    """Publish a data folder to a running system. Safe to interrupt and repeat."""
    dataset = read_folder(data, zone_named(timezone), public)

    async def publish() -> dict[str, int]:
        async with _remote(address, "Publish") as handler:
            return await load(dataset, handler)

    counts = asyncio.run(publish())
    if as_json:
        print_json(counts)
    else:
        print(f"Published {describe(counts)}.")


@app.command()
def recommend(
    user_id: str,
    limit: Annotated[
        int | None, typer.Option(min=1, max=1000, help="10, or every --place.")
    ] = None,
    request_time: RequestTime = None,
    visit_time: Annotated[str | None, typer.Option(help="Ask where at this time.")] = None,
    location: Position = None,
    radius_meters: float = 0,
    viewport: Annotated[str | None, typer.Option(metavar=_CORNERS)] = None,
    category: Annotated[Texts, typer.Option(help="May be repeated, as may the next five.")] = None,
    exclude_category: Texts = None,
    attribute: Annotated[Texts, typer.Option(metavar="KEY=VALUE")] = None,
    place: Annotated[Texts, typer.Option(metavar="ID", help="Rank just these.")] = None,
    exclude: Annotated[Texts, typer.Option(metavar="ID")] = None,
    boost: Annotated[Texts, typer.Option(metavar="ID=FACTOR")] = None,
    exclude_visited: Annotated[bool, typer.Option("--exclude-visited")] = False,
    only_visited: Annotated[bool, typer.Option("--only-visited")] = False,
    only_open: Annotated[bool, typer.Option("--only-open")] = False,
    include_closed: Annotated[bool, typer.Option("--include-closed")] = False,
    include_current_place: Annotated[bool, typer.Option("--include-current-place")] = False,
    max_per_brand: Annotated[int | None, typer.Option(min=0, max=1000, help="0 for any.")] = None,
    page_token: Annotated[str, typer.Option(help="The nextPageToken of --json.")] = "",
    surface: str = "",
    weather: str = "",
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Ask where a user will go next."""
    request = RecommendRequest(
        user_id=user_id,
        limit=limit or 0,
        request_time=_time("--request-time", request_time),
        visit_time=_time("--visit-time", visit_time),
        location=_location("--location", location),
        radius_meters=radius_meters,
        categories=category,
        exclude_place_ids=exclude,
        exclude_visited=exclude_visited,
        weather=weather,
        viewport=_viewport(viewport),
        exclude_categories=exclude_category,
        attributes=dict(_pair("--attribute", text, str) for text in attribute or ()),
        place_ids=place,
        boosts=dict(_pair("--boost", text, float) for text in boost or ()),
        only_visited=only_visited,
        only_open=only_open,
        include_closed=include_closed,
        include_current_place=include_current_place,
        max_per_brand=max_per_brand,
        page_token=page_token,
        surface=surface,
    )
    response = call(address, "Recommend", request)
    if as_json:
        print_message(response)
    else:
        print_places(user_id, response)


@app.command()
def suggest(
    user_id: str,
    prefix: Annotated[str, typer.Argument(help="What is in the search box.")] = "",
    limit: Limit = 10,
    request_time: RequestTime = None,
    location: Position = None,
    destination: Annotated[str | None, typer.Option(metavar="LAT,LON")] = None,
    travel_mode: str = "",
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Ask what a user will search for next."""
    request = SuggestRequest(
        user_id=user_id,
        prefix=prefix,
        limit=limit,
        request_time=_time("--request-time", request_time),
        location=_location("--location", location),
        route=Route(destination=_location("--destination", destination), travel_mode=travel_mode),
    )
    response = call(address, "Suggest", request)
    if as_json:
        print_message(response)
    else:
        print_suggestions(user_id, response)


def print_message(message: Any) -> None:
    print_json(MessageToDict(message, always_print_fields_with_no_presence=True))


def call(address: str | None, method: str, request: Any) -> Any:
    async def ask() -> Any:
        async with _remote(address, method) as handler:
            return await handler(request)

    return asyncio.run(ask())


@asynccontextmanager
async def _remote(address: str | None, method: str) -> AsyncIterator[Handler]:
    settings = settings_with()
    async with open_channel(address or f"127.0.0.1:{settings.grpc_port}", settings) as channel:
        yield remote_handler(channel, method, settings.own_token)


def _time(option: str, text: str | None) -> Timestamp | None:
    return None if text is None else clock.timestamp(parse_time(option, text, None))


def _location(option: str, text: str | None) -> Location | None:
    if text is None:
        return None
    try:
        latitude, longitude = map(float, text.split(","))
    except ValueError:
        raise InvalidInput(f"{option} must be like 40.75,-73.99") from None
    return Location(latitude=latitude, longitude=longitude)


def _viewport(text: str | None) -> Viewport | None:
    if text is None:
        return None
    try:
        south, west, north, east = map(float, text.split(","))
    except ValueError:
        raise InvalidInput(f"--viewport must be four numbers: {_CORNERS}") from None
    low, high = Location(latitude=south, longitude=west), Location(latitude=north, longitude=east)
    return Viewport(low=low, high=high)


def _pair(option: str, text: str, parse: Callable[[str], Any]) -> tuple[str, Any]:
    """An id may hold "=", and so may an attribute's value."""
    try:
        key, value = text.split("=", 1) if parse is str else text.rsplit("=", 1)
        return key, parse(value)
    except ValueError:
        example = "wheelchair=yes" if parse is str else "cafe-1=2.5"
        raise InvalidInput(f"{option} must be like {example}") from None
