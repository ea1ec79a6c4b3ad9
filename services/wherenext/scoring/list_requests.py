"""Turns a checked request for places into what a ranker takes."""

from collections.abc import Iterable, Mapping

import numpy as np

from wherenext.common import clock, geo
from wherenext.common.arrays import Bools, Ints
from wherenext.domain.interactions import DISMISS
from wherenext.domain.kinds import CHECK_INS, INTERACTIONS
from wherenext.domain.weather import CONDITION_CODES
from wherenext.ranking.catalogue import Catalogue, Position
from wherenext.ranking.category_sets import category_key
from wherenext.ranking.recommend import past
from wherenext.ranking.recommend.defaults import switch_on_defaults
from wherenext.ranking.recommend.filters import Box, Filters
from wherenext.ranking.recommend.request import Boosts, RecommendInput, Rules
from wherenext.scoring.requests import DEFAULT_LIMIT, ListRequest, page_of, until_of
from wherenext.scoring.window_reader import Windows

_FILTER_FIELDS = {"radius_meters", "categories", "exclude_categories", "attributes", "viewport"}
_FILTER_FIELDS |= {"place_ids", "exclude_place_ids", "exclude_visited", "only_visited"}
_RULE_FIELDS = {"include_current_place", "include_closed", "only_open", "max_per_brand"}
_RULE_FIELDS |= {"place_ids", "only_visited"}


def recommend_input(
    request: ListRequest, windows: Windows, catalogue: Catalogue, now: int, subject: int = 0
) -> RecommendInput:
    """`subject` is the row that a Related is about: it is left out, and is the default location."""
    given = {field.name: value for field, value in request.ListFields()}
    until = until_of(request)
    history = past.place_history(windows[CHECK_INS], catalogue, until)
    asked = RecommendInput(
        user=0,
        history=history,
        time=clock.micros(request.visit_time) if "visit_time" in given else until or now,
        timed="visit_time" in given,
        here=catalogue.position(request.location) if "location" in given else None,
        weather=CONDITION_CODES[given["weather"].lower()] if "weather" in given else None,
        limit=request.limit or len(request.place_ids) or DEFAULT_LIMIT,
        interactions=past.place_interactions(windows[INTERACTIONS], catalogue, history, until),
        now=until or now,
        boosts=_boosts(request.boosts, catalogue) if "boosts" in given else None,
        page=page_of(request),
        subject=subject,
    )
    switch_on_defaults(asked, catalogue)
    if not _RULE_FIELDS.isdisjoint(given):
        asked.rules = _rules(request, asked.rules)
    if subject and asked.here is None:
        asked.here = catalogue.position(catalogue.places[subject].location)
        asked.position = asked.here.point
    excluded = past.marked_rows(windows[INTERACTIONS], catalogue, DISMISS)
    excluded += [subject] if subject else []
    if excluded or not _FILTER_FIELDS.isdisjoint(given):
        asked.filters = _filters(request, windows, catalogue, asked, excluded)
        if viewport := asked.filters.viewport:
            asked.here = _seen_from(viewport, asked, catalogue)
    return asked


def _rules(request: ListRequest, defaults: Rules) -> Rules:
    """An app expects all of its own results back, and a search for a chain has many branches."""
    is_chosen = bool(request.place_ids) or request.only_visited
    most = request.max_per_brand
    return Rules(
        current_place=0 if request.include_current_place else defaults.current_place,
        minds_hours=not request.include_closed,
        only_open=request.only_open,
        max_per_brand=most
        if request.HasField("max_per_brand") or is_chosen
        else defaults.max_per_brand,
        keeps_all=bool(request.place_ids),
    )


def _filters(
    request: ListRequest,
    windows: Windows,
    catalogue: Catalogue,
    asked: RecommendInput,
    excluded: list[int],
) -> Filters:
    excluded += catalogue.rows_of(request.exclude_place_ids[:])
    only = set(catalogue.rows_of(request.place_ids[:])) if request.place_ids else None
    if request.exclude_visited or request.only_visited:
        visited = asked.history.rows.tolist()
        visited += past.older_visits(windows[CHECK_INS], catalogue, until_of(request))
        if request.exclude_visited:
            excluded += visited
        else:
            only = set(visited) if only is None else only.intersection(visited)
    attributes, unwanted = request.attributes, request.exclude_categories
    return Filters(
        category_sets=_sets_with(request.categories, catalogue) if request.categories else None,
        allowed_sets=~_sets_with(unwanted, catalogue) if unwanted else None,
        has_attributes=catalogue.having(attributes) if attributes else None,
        excluded=_ascending(excluded) if excluded else None,
        only=None if only is None else _ascending(only - {0}),
        viewport=Box.of(request.viewport) if request.HasField("viewport") else None,
        centre=asked.here.point if asked.here else (0, 0, 0),
        radius_meters=request.radius_meters,
    )


def _sets_with(categories: Iterable[str], catalogue: Catalogue) -> Bools:
    index = catalogue.categories_index
    return index.holding_any({index.numbers.get(key, 0) for key in map(category_key, categories)})


def _ascending(rows: Iterable[int]) -> Ints:
    return np.sort(np.fromiter(rows, np.int64))


def _boosts(factors: Mapping[str, float], catalogue: Catalogue) -> Boosts:
    """Of a place's ids, the one with the highest factor counts."""
    place_ids = list(factors)
    logs = np.log(list(map(factors.__getitem__, place_ids))).astype(np.float32)
    order = (-logs).argsort()
    rows, first = np.unique(np.array(catalogue.rows_of(place_ids))[order], return_index=True)
    return Boosts(rows, logs[order][first])


def _seen_from(viewport: Box, asked: RecommendInput, catalogue: Catalogue) -> Position | None:
    """A map of somewhere else is ranked from its middle, or the edge nearest the user would win."""
    if asked.position and viewport.holds(*geo.degrees(asked.position)):
        return asked.here
    return catalogue.position(viewport.centre)
