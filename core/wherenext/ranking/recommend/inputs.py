"""The inputs of every place model. Training, evaluation and serving all build them here.

wherenext.ranking.base names the shapes.
"""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from wherenext.common.arrays import Array, Ints
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.history import Stacked
from wherenext.ranking.recommend.request import Question
from wherenext.ranking.vocabulary import Vocabulary

A = TypeVar("A")  # a NumPy array or a torch tensor


class PlaceFacts(NamedTuple, Generic[A]):
    """What a model turns into one vector a place, again whenever the place changes."""

    place: A  # (P) in the model's vocabulary; 0 for a place newer than the model
    category: A  # (P) likewise
    point: A  # (P, 3)
    people: A  # (P)


class Context(NamedTuple, Generic[A]):
    """Visits and own places are newest first, and padded on the right."""

    user: A  # (B)
    hour: A  # (B) local hour of the week that is asked about
    weather: A  # (B)
    timed: A  # (B) 1 where the visit's time is given
    idle: A  # (B) hours since the last check-in
    here: A  # (B, 3); the Earth's centre where nothing says where the user is
    visit_real: A  # (B, N) false for padding
    visit_slot: A  # (B, N) index among the own places
    visit_age: A  # (B, N) hours before the last check-in
    visit_hour: A  # (B, N) local hour of the week
    visit_weather: A  # (B, N)
    own_row: A  # (B, S) 0 for padding
    own_age: A  # (B, S) hours from the place's latest visit to the last check-in
    own_point: A  # (B, S, 3)
    own_category: A  # (B, S) comparable with one another only


class Choices(NamedTuple, Generic[A]):
    """A model scores the own places, then the candidates: (B, S + C)."""

    own_vector: A  # (B, S, d)
    candidate_vector: A  # (G, C, d)
    candidate_point: A  # (G, C, 3)
    allowed: A  # (B, S + C); a place is allowed at most once


def place_facts(catalogue: Catalogue, vocabulary: Vocabulary, rows: Ints) -> PlaceFacts[Array]:
    places = [catalogue.places[row] for row in rows.tolist()]
    return PlaceFacts(
        place=np.array([vocabulary.place(place.place_id) for place in places], np.int64),
        category=np.array([vocabulary.category(place.category) for place in places], np.int64),
        point=catalogue.points[rows],
        people=catalogue.people[rows].astype(np.float32),
    )


def build_context(questions: Sequence[Question], catalogue: Catalogue) -> Context[Array]:
    stacked = Stacked.of([q.trail for q in questions], [q.time for q in questions])
    times, slots, own_rows, _ = stacked
    rows = own_rows[np.arange(len(questions))[:, None], slots]
    zones, cells = catalogue.zones[rows], catalogue.cells[rows]
    own_points = catalogue.points.take(own_rows, axis=0)
    here = own_points[:, 0].copy()
    for index, question in enumerate(questions):
        if question.here is not None:
            here[index], zones[index, 0], cells[index, 0] = question.here
    hours = catalogue.clock.hour_of_week(zones, times)
    weather = catalogue.weather.lookup(cells, times)
    for index, question in enumerate(questions):
        if question.weather is not None:
            weather[index, 0] = question.weather

    return Context(
        **stacked.inputs(hours),
        user=np.array([question.user for question in questions], np.int64),
        weather=weather[:, 0].copy(),
        timed=np.array([question.timed for question in questions], np.float32),
        here=here,
        visit_weather=weather[:, 1:].copy(),
        own_point=own_points,
        own_category=catalogue.categories[own_rows],
    )
