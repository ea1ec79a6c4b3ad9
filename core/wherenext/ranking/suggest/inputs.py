"""The inputs of every Suggest model. Training, evaluation and serving all build them here.

The fields' names are those of the ONNX inputs, so renaming one changes the format of bundles. In
them a "visit" is a past query: both tasks feed one head. wherenext.ranking.base names the shapes.
"""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from wherenext.common import clock, geo
from wherenext.common.arrays import Array, Floats, Ints
from wherenext.domain import query_location
from wherenext.domain.text import TOKENS
from wherenext.ranking.history import HistoryBatch
from wherenext.ranking.suggest.catalogue import UNKNOWN_KM, PhraseCatalogue
from wherenext.ranking.suggest.own_phrases import OwnPhrase, catalogue_rows
from wherenext.ranking.suggest.request import SuggestInput
from wherenext.ranking.vocabulary import Vocabulary

A = TypeVar("A")  # a NumPy array or a torch tensor

SESSION_GAP = 30 * clock.MINUTE
SESSIONS, SESSION_LENGTH = 12, 5  # what the GRUs read; the repeat head reads the whole window
KIND_PENALTY = 100  # a kind of match outweighs any difference in a model's scores


class PhraseFeatures(NamedTuple, Generic[A]):
    phrase: A  # (P) in the model's vocabulary; 0 for any other
    category: A  # (P) likewise
    tokens: A  # (P, TOKENS) padded with 0
    searchers: A  # (P)
    visitors: A  # (P)


class SuggestContext(NamedTuple, Generic[A]):
    """As RecommendContext, where the names are the same."""

    hour: A
    timed: A
    idle: A
    here: A  # (B, 3); the Earth's centre if unknown
    destination: A  # (B, 3) likewise
    mode: A  # (B) of travel
    sessions: A  # (B, SESSIONS, SESSION_LENGTH) 1 + a visit's index; newest last, 0 for padding
    visit_real: A
    visit_slot: A
    visit_age: A
    visit_hour: A
    visit_km: A  # (B, N) from where the query was made to `here`, or UNKNOWN_KM
    own_row: A
    own_age: A
    own_category: A


class SuggestChoices(NamedTuple, Generic[A]):
    own_vector: A  # (B, S, d)
    candidate_vector: A  # (G, C, d)
    choice_km: A  # (B, S + C) from `here` to the nearest place of that name, or UNKNOWN_KM
    choice_destination_km: A  # (B, S + C) likewise from the destination
    choice_penalty: A  # (B, S + C) for its kind of match
    allowed: A  # (B, S + C)


def phrase_features(
    phrases: PhraseCatalogue, vocabulary: Vocabulary, rows: Ints
) -> PhraseFeatures[Array]:
    def numbers(some: Ints) -> Ints:
        return np.array(
            [vocabulary.number("phrases", phrases.keys[r]) for r in some.tolist()], np.int64
        )

    return PhraseFeatures(
        phrase=numbers(rows),
        category=numbers(phrases.categories[rows]),
        tokens=phrases.tokens[rows].astype(np.int64),
        searchers=phrases.searcher_count[rows].astype(np.float32),
        visitors=phrases.visitor_count[rows].astype(np.float32),
    )


def private_features(vocabulary: Vocabulary, own: Sequence[OwnPhrase]) -> PhraseFeatures[Array]:
    """What `phrase_features` would give, if these had rows."""
    tokens = np.frombuffer(b"".join([phrase.tokens for phrase in own]), np.int16)
    return PhraseFeatures(
        phrase=np.array([vocabulary.number("phrases", phrase.key) for phrase in own], np.int64),
        category=np.zeros(len(own), np.int64),
        tokens=tokens.reshape(-1, TOKENS).astype(np.int64),
        searchers=np.zeros(len(own), np.float32),
        visitors=np.zeros(len(own), np.float32),
    )


def build_suggest_context(
    requests: Sequence[SuggestInput], phrases: PhraseCatalogue
) -> SuggestContext[Array]:
    stacked = HistoryBatch.of([s.history for s in requests], [s.time for s in requests])
    count, width = stacked.times.shape
    padded = b"".join(query_location.padded(request.locations, width) for request in requests)
    packed = query_location.columns(padded).reshape(count, width)
    degrees = packed["position"]
    is_located = ~np.isnan(degrees[..., 0])
    latest = np.arange(count), is_located.argmax(1)  # the request's own position, if it has one
    points = geo.points(np.concatenate([degrees, packed["destination"][:, :1]], 1))
    ends = np.array([points[latest], points[:, -1]])
    here, destination = np.where(np.isnan(ends), 0.0, ends)

    # One zone serves the whole window. With no position at all, hours are UTC.
    local = phrases.catalogue.time_zones
    zones = [
        0 if math.isnan(north) else local.at(north, east)
        for north, east in degrees[latest].tolist()
    ]
    hours = local.hour_of_week(np.array(zones)[:, None], stacked.times)
    visit_km = np.where(is_located[:, 1:], geo.chord_km(points[:, 1:-1], here[:, None]), UNKNOWN_KM)
    return SuggestContext(
        **stacked.inputs(hours),
        timed=np.ones(count, np.float32),
        here=here,
        destination=destination,
        mode=packed["mode"][:, 0].astype(np.int64),
        sessions=_sessions(stacked.times[:, 1:]),
        visit_km=visit_km.astype(np.float32),
        own_category=phrases.categories[catalogue_rows(stacked.own_rows)],
    )


def choice_distances(
    phrases: PhraseCatalogue, context: SuggestContext[Array], rows: Ints
) -> tuple[Floats, Floats]:
    """`choice_km` and `choice_destination_km`, for candidate rows (G, C)."""
    points = np.array([context.here, context.destination])  # (2, B, 3)
    own_rows = catalogue_rows(context.own_row)
    if len(rows) == len(own_rows):
        km = phrases.nearest_km(np.concatenate([own_rows, rows], 1), points)
    else:
        shared = phrases.nearest_km(rows, points)
        km = np.concatenate([phrases.nearest_km(own_rows, points), shared], 2)
    return km[0].astype(np.float32), km[1].astype(np.float32)


def _sessions(times: Ints) -> Ints:
    """A session ends after SESSION_GAP without a query."""
    index = np.arange(times.shape[1])
    opens = np.ones(times.shape, bool)  # going back in time
    opens[:, 1:] = times[:, :-1] - times[:, 1:] > SESSION_GAP
    session, depth = opens.cumsum(1) - 1, index - np.maximum.accumulate(opens * index, 1)
    line, visit = np.nonzero((times > 0) & (session < SESSIONS) & (depth < SESSION_LENGTH))
    grid = np.zeros((len(times), SESSIONS, SESSION_LENGTH), np.int64)
    grid[line, -1 - session[line, visit], -1 - depth[line, visit]] = visit + 1
    return grid
