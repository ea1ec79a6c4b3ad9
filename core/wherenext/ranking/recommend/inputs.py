"""The inputs of every Recommend model. Training, evaluation and serving all build them here.

The fields' names are those of the ONNX inputs, so renaming one changes the format of bundles.
wherenext.ranking.base names the shapes.
"""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from wherenext.common.arrays import Array, Ints
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.history import HistoryBatch
from wherenext.ranking.recommend.mixed_history import mixed_history
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.vocabulary import Vocabulary

A = TypeVar("A")  # a NumPy array or a torch tensor
_HEADING_KM = 50  # directions to somewhere further are a plan, and the list stays where the user is


class PlaceFeatures(NamedTuple, Generic[A]):
    """What a model turns into a vector for each place, again whenever the place changes."""

    place: A  # (P) in the model's vocabulary; 0 for a place newer than the model
    category: A  # (P) likewise
    point: A  # (P, 3)
    people: A  # (P) distinct visitors


class RecommendContext(NamedTuple, Generic[A]):
    """Visits and own places are newest first, and padded on the right.

    They include the interactions of the kinds that the model has learnt.
    """

    user: A  # (B)
    hour: A  # (B) local hour of the week that is asked about
    weather: A  # (B)
    timed: A  # (B) 1 where the visit's time is given
    idle: A  # (B) hours since the last check-in
    here: A  # (B, 3); the Earth's centre where nothing says where the user is
    heading: A  # (B, 3) `here`, or a place nearby that they have since asked directions to
    is_aside: A  # (B) 1 for a training example of another kind than the one that is served
    visit_real: A  # (B, N) false for padding
    visit_slot: A  # (B, N) index among the own places
    visit_age: A  # (B, N) hours before the last check-in
    visit_hour: A  # (B, N) local hour of the week
    visit_weather: A  # (B, N)
    visit_kind: A  # (B, N) 0 for a check-in, or else an interaction's, in the model's vocabulary
    own_row: A  # (B, S) 0 for padding
    own_age: A  # (B, S) hours from the place's latest visit to the last check-in
    own_point: A  # (B, S, 3)
    own_category: A  # (B, S) comparable with one another only


class RecommendChoices(NamedTuple, Generic[A]):
    """A model scores the own places, then the candidates: (B, S + C)."""

    own_vector: A  # (B, S, d)
    candidate_vector: A  # (G, C, d)
    candidate_point: A  # (G, C, 3)
    allowed: A  # (B, S + C); a place is allowed at most once


def place_features(
    catalogue: Catalogue, vocabulary: Vocabulary, rows: Ints
) -> PlaceFeatures[Array]:
    places = [catalogue.places[row] for row in rows.tolist()]
    return PlaceFeatures(
        place=np.array([vocabulary.place(place.place_id) for place in places], np.int64),
        category=np.array([vocabulary.category(place.category) for place in places], np.int64),
        point=catalogue.points[rows],
        people=catalogue.visitor_count[rows].astype(np.float32),
    )


def build_recommend_context(
    requests: Sequence[RecommendInput], catalogue: Catalogue, learnt: Ints | None = None
) -> RecommendContext[Array]:
    """`learnt` is the model's `kind_numbers`. Without it, interactions are left out."""
    histories, mixed = [request.history for request in requests], {}
    if learnt is not None and learnt.any():
        for index, request in enumerate(requests):
            if len(request.interactions.rows):
                mixed[index] = mixed_history(request.history, request.interactions, learnt)
                histories[index] = mixed[index].history
    stacked = HistoryBatch.of(histories, [request.time for request in requests])
    times, slots, own_rows, _ = stacked
    rows = own_rows[np.arange(len(requests))[:, None], slots]
    zones, cells = catalogue.zones[rows], catalogue.cells[rows]
    own_points = catalogue.points.take(own_rows, axis=0)
    here = own_points[:, 0].copy()
    for index, request in enumerate(requests):
        if request.here is not None:
            here[index], zones[index, 0], cells[index, 0] = request.here
        elif index in mixed and len(request.history.rows):  # an interaction does not move them
            row = request.history.rows[0]
            here[index] = catalogue.points[row]
            zones[index, 0], cells[index, 0] = catalogue.zones[row], catalogue.cells[row]
    heading, kinds = here.copy(), np.zeros_like(slots[:, 1:])
    for index, (_, event_kinds, row) in mixed.items():
        kinds[index, : len(event_kinds)], point = event_kinds, catalogue.points[row]
        if requests[index].here is None and math.dist(point, here[index]) < _HEADING_KM:
            heading[index] = point
    hours = catalogue.time_zones.hour_of_week(zones, times)
    weather = catalogue.weather.lookup(cells, times)
    for index, request in enumerate(requests):
        if request.weather is not None:
            weather[index, 0] = request.weather

    return RecommendContext(
        **stacked.inputs(hours),
        user=np.array([request.user for request in requests], np.int64),
        weather=weather[:, 0].copy(),
        timed=np.array([request.timed for request in requests], np.float32),
        here=here,
        heading=heading,
        is_aside=np.zeros(len(requests), np.float32),
        visit_kind=kinds,
        visit_weather=weather[:, 1:].copy(),
        own_point=own_points,
        own_category=catalogue.categories[own_rows],
    )
