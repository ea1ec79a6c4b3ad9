"""Checks a request, and turns it into what a ranker takes."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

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
from wherenext.domain.weather import CONDITION_CODES
from wherenext.errors import InvalidInput
from wherenext.ranking.base import LONGEST_LIST
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.category_sets import category_key
from wherenext.ranking.history import History
from wherenext.ranking.recommend.past import place_history
from wherenext.ranking.recommend.request import Filters, RecommendInput
from wherenext.ranking.suggest.own_phrases import QueryReader
from wherenext.ranking.suggest.request import SuggestInput
from wherenext.v1.recommender_pb2 import RecommendRequest, SuggestRequest
from wherenext.v1.state_pb2 import StoredWindow

DEFAULT_LIMIT, MAX_LIMIT = 10, LONGEST_LIST
MAX_FILTER_ENTRIES = 1000
# In all of a filter's entries together. Categories get fewer, since each must be normalised.
MAX_FILTER_CHARACTERS = {
    "exclude_place_ids": MAX_FILTER_ENTRIES * MAX_ID_LENGTH,
    "categories": 32_000,
}


def check_request(request: RecommendRequest | SuggestRequest) -> None:
    check_id("user_id", request.user_id)
    for field, value in request.ListFields():  # only what is set, which is usually little
        match field.name:
            case "limit" if not 0 < value <= MAX_LIMIT:
                raise InvalidInput(f"limit must be between 1 and {MAX_LIMIT}")
            case "request_time" | "visit_time":
                check_time(field.name, value)
            case "location":
                check_location(field.name, value)
            case "radius_meters" if not value >= 0:
                raise InvalidInput("radius_meters must be 0 or more")
            case "radius_meters" if not request.HasField("location"):
                raise InvalidInput("radius_meters needs a location")
            case "categories" | "exclude_place_ids":
                _check_filter(field.name, value)
            case "weather":
                check_condition(field.name, value)
            case "prefix":
                check_text(field.name, value)
            case "route":
                check_route(value)


def _check_filter(field: str, entries: Sequence[str]) -> None:
    if len(entries) > MAX_FILTER_ENTRIES:
        raise InvalidInput(f"{field} may have {MAX_FILTER_ENTRIES} entries at most")
    if sum(map(len, entries)) > (most := MAX_FILTER_CHARACTERS[field]):
        raise InvalidInput(f"{field} may have {most} characters at most, in all its entries")


def suggest_input(
    request: SuggestRequest, window: StoredWindow, reader: QueryReader, now: int
) -> SuggestInput:
    until = _until(request)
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


def _until(request: RecommendRequest | SuggestRequest) -> int | None:
    return clock.micros(request.request_time) if request.HasField("request_time") else None


def recommend_input(
    request: RecommendRequest, window: StoredWindow, catalogue: Catalogue, now: int
) -> RecommendInput:
    until = _until(request)
    timed = request.HasField("visit_time")
    asked = RecommendInput(
        user=0,
        history=place_history(window, catalogue, until),
        time=clock.micros(request.visit_time) if timed else until or now,
        timed=timed,
        here=catalogue.position(request.location) if request.HasField("location") else None,
        weather=CONDITION_CODES[request.weather.lower()] if request.weather else None,
        limit=request.limit or DEFAULT_LIMIT,
    )
    excludes = request.exclude_visited or request.exclude_place_ids
    if excludes or request.categories or request.radius_meters:
        asked.filters = _filters(request, asked, catalogue)
    return asked


def _filters(request: RecommendRequest, asked: RecommendInput, catalogue: Catalogue) -> Filters:
    excluded = list(map(catalogue.row_of, request.exclude_place_ids))
    if request.exclude_visited:
        excluded += asked.history.visited().tolist()
    index = catalogue.categories_index
    categories = {index.numbers.get(key, 0) for key in map(category_key, request.categories)}
    return Filters(
        category_sets=index.holding_any(categories) if categories else None,
        excluded=np.array(sorted(excluded), np.int64) if excluded else None,
        centre=asked.here.point if asked.here else (0, 0, 0),
        radius_meters=request.radius_meters,
    )
