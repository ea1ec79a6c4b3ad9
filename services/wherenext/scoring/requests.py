"""Checks a request, and turns one for phrases into what a ranker takes."""

from collections.abc import Collection, Mapping
from itertools import compress

from wherenext.common import clock
from wherenext.domain import query_location
from wherenext.domain.text import fold_prefix
from wherenext.domain.validation import (
    MAX_ID_LENGTH,
    check_condition,
    check_id,
    check_location,
    check_route,
    check_text,
    check_time,
)
from wherenext.errors import InvalidInput
from wherenext.ranking.base import LONGEST_LIST
from wherenext.ranking.history import History
from wherenext.ranking.recommend.paging import LONGEST_TOKEN, Page
from wherenext.ranking.suggest.own_phrases import QueryReader
from wherenext.ranking.suggest.request import SuggestInput
from wherenext.scoring.impression_log import new_list_id
from wherenext.v1.recommender_pb2 import RecommendRequest, RelatedRequest, SuggestRequest
from wherenext.v1.resources_pb2 import Viewport
from wherenext.v1.state_pb2 import StoredWindow

ListRequest = RecommendRequest | RelatedRequest

DEFAULT_LIMIT, MAX_LIMIT = 10, LONGEST_LIST
MAX_FILTER_ENTRIES, MAX_ATTRIBUTES, MAX_SURFACE_LENGTH = 1000, 10, 64
# In all of a filter's entries together. Categories get fewer, since each must be normalised.
MAX_FILTER_CHARACTERS = {
    **dict.fromkeys(
        ("exclude_place_ids", "place_ids", "boosts"), MAX_FILTER_ENTRIES * MAX_ID_LENGTH
    ),
    **dict.fromkeys(("categories", "exclude_categories"), 32_000),
}
MAX_ENTRIES_IN_ALL = 2000  # of those fields, which keeps the costliest call near 10 ms
MAX_BOOST = 1e9


def check_request(request: ListRequest | SuggestRequest) -> None:
    if request.user_id or not isinstance(request, RelatedRequest):
        check_id("user_id", request.user_id)
    for field, value in request.ListFields():  # only what is set, which is usually little
        match name := field.name:
            case "limit":
                _check_limit(value, bool(getattr(request, "place_ids", None)))
            case "request_time" | "visit_time":
                check_time(name, value)
            case "location":
                check_location(name, value)
            case "weather":
                check_condition(name, value)
            case "prefix":
                check_text(name, value)
            case "route":
                check_route(value)
            case "surface" if len(value) > MAX_SURFACE_LENGTH or not value.isprintable():
                raise InvalidInput(
                    f"surface may have {MAX_SURFACE_LENGTH} characters at most, all printable"
                )
            case _ if not isinstance(request, SuggestRequest):
                _check_list_field(request, name)


def _check_list_field(request: ListRequest, name: str) -> None:
    if name in MAX_FILTER_CHARACTERS:
        _check_filter(name, getattr(request, name))
        if sum(len(getattr(request, each)) for each in MAX_FILTER_CHARACTERS) > MAX_ENTRIES_IN_ALL:
            raise InvalidInput(
                f"{', '.join(MAX_FILTER_CHARACTERS)} may have {MAX_ENTRIES_IN_ALL} entries in all"
            )
    match name:
        case "radius_meters" | "max_per_brand" if not getattr(request, name) >= 0:
            raise InvalidInput(f"{name} must be 0 or more")
        case "radius_meters" if isinstance(request, RecommendRequest):
            if not request.HasField("location"):
                raise InvalidInput("radius_meters needs a location")
        case "only_visited" if request.exclude_visited:
            raise InvalidInput("only_visited and exclude_visited cannot both be set")
        case "only_open" if request.include_closed:
            raise InvalidInput("only_open and include_closed cannot both be set")
        case "attributes":
            _check_attributes(request.attributes)
        case "viewport":
            _check_viewport(request.viewport)
        case "boosts":
            _check_boosts(request.boosts)
        case "page_token":
            check_text(name, request.page_token, LONGEST_TOKEN)
            page_of(request)


def _check_limit(limit: int, has_place_ids: bool) -> None:
    most = MAX_FILTER_ENTRIES if has_place_ids else MAX_LIMIT
    if not 0 < limit <= most:
        raise InvalidInput(f"limit must be between 1 and {most}")


def _check_filter(field: str, entries: Collection[str]) -> None:
    if len(entries) > MAX_FILTER_ENTRIES:
        raise InvalidInput(f"{field} may have {MAX_FILTER_ENTRIES} entries at most")
    if sum(map(len, entries)) > (most := MAX_FILTER_CHARACTERS[field]):
        raise InvalidInput(f"{field} may have {most} characters at most, in all its entries")


def _check_attributes(attributes: Mapping[str, str]) -> None:
    if len(attributes) > MAX_ATTRIBUTES:
        raise InvalidInput(f"attributes may have {MAX_ATTRIBUTES} entries at most")
    check_text("an entry of attributes", max([*attributes, *attributes.values()], key=len))


def _check_boosts(boosts: Mapping[str, float]) -> None:
    if not all(0 < boosts[place_id] <= MAX_BOOST for place_id in boosts):  # so that NaN fails too
        raise InvalidInput(f"boosts must be above 0, and at most {MAX_BOOST:,.0f}")


def _check_viewport(viewport: Viewport) -> None:
    check_location("viewport.low", viewport.low)
    check_location("viewport.high", viewport.high)
    if viewport.low.latitude > viewport.high.latitude:
        raise InvalidInput("viewport.low is the south-west corner, and must not be north of high")


def page_of(request: ListRequest) -> Page:
    limit, token = request.limit, request.page_token
    request.limit, request.page_token = 0, ""  # and back again, since a copy can take a millisecond
    asked = request.SerializeToString(deterministic=True)
    request.limit, request.page_token = limit, token
    return Page.of_token(asked, token) if token else Page(asked, new_list_id())


def suggest_input(
    request: SuggestRequest, window: StoredWindow, reader: QueryReader, now: int
) -> SuggestInput:
    until = until_of(request)
    rows, own = reader.read(window.subjects[:])
    history, past = History.of_window(window, rows, until), window.details
    if 0 in rows:  # the history leaves those events out
        past = b"".join(compress(query_location.split(past), map(rows.__getitem__, window.slots)))
    return SuggestInput(
        history=history,
        time=until or now,
        locations=query_location.pack(request) + query_location.last(past, len(history.times)),
        prefix=fold_prefix(request.prefix),
        limit=request.limit or DEFAULT_LIMIT,
        own=own,
    )


def until_of(request: ListRequest | SuggestRequest) -> int | None:
    return clock.micros(request.request_time) if request.HasField("request_time") else None
