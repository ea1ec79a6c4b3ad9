"""The default Recommend model: CARAN's context embedding and recency attention, made repeat-aware.

One head scores the user's own places, one scores the candidates, and one softmax spans both.
Equation numbers are the paper's; shapes are named in wherenext.ranking.base.
"""

import math
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from wherenext.domain.weather import CONDITIONS
from wherenext.domain.window import WINDOW_SIZE
from wherenext.models.networks.base import Config, Model
from wherenext.models.networks.history_features import OWN_FEATURES
from wherenext.models.networks.layers import (
    embedding,
    feature_count,
    grouped_matmul,
    id_dropout,
    log_km,
    mlp,
    positional_encoding,
    squared_km,
)
from wherenext.models.networks.repeat_head import HistoryEncoding, RepeatHead
from wherenext.models.recommend.crowd_head import CrowdHead, Scored
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.ranking.base import travel_penalty
from wherenext.ranking.recommend.inputs import PlaceFeatures, RecommendChoices, RecommendContext
from wherenext.ranking.vocabulary import Vocabulary

_FREQUENCIES = 32


class CaranConfig(Config):
    epochs: int = Field(6, ge=1)
    least_steps: int = 800
    batch_size: int = 256
    learning_rate: float = 0.006
    weight_decay: float = 0.1
    muon: bool = True
    judged_from: float = Field(0.6, ge=0, le=1)
    averaging: float = 0.2
    sampled: int = 600

    width: int = Field(48, ge=1)
    event_width: int = Field(48, ge=2, multiple_of=2)
    anchors: int = Field(6, ge=1)  # how many recent places attract candidates
    dropout: float = Field(0.5, ge=0, lt=1)
    id_dropout: float = Field(0.4, ge=0, le=1)
    weather: bool = True
    positions: bool = True
    crowd: bool = True
    shortlist: int = Field(64, ge=1)  # the best candidates, which get a second look


class PopularityFeatures(NamedTuple):
    """(P)"""

    log_visitors: Tensor
    is_unknown: Tensor  # to the model's vocabulary


class WeatherFeatures(NamedTuple):
    """(B, N)"""

    is_same_weather: Tensor  # as the request's


class GeoGates(NamedTuple):
    """How much this user, now, cares about each term of a candidate's logit: (B, 1)."""

    distance: Tensor
    anchor_affinity: Tensor
    explore_bias: Tensor


class Caran(Model):
    config_type = CaranConfig
    ablations = (
        "crowd=false",
        "weather=false",
        "positions=false",
        "weather=false,positions=false",
    )
    sweeps = tuple(f"width={width}" for width in (16, 32, 48, 96))
    frequencies: Tensor
    positions: Tensor

    def __init__(self, vocabulary: Vocabulary, config: CaranConfig) -> None:
        super().__init__(vocabulary, config)
        d, e = config.width, config.event_width
        self.user = embedding(vocabulary.size("users"), d)
        self.place = embedding(vocabulary.size("places"), d)
        self.category = embedding(vocabulary.size("categories"), d)
        self.week_hour, self.day_hour = embedding(168, d), embedding(24, d)
        self.weather = embedding(len(CONDITIONS), d)
        self.popularity_mlp = mlp(feature_count(PopularityFeatures), 16, d)
        # Random Fourier features, 2 to 100 km long, let a vector say what part of town it is in.
        frequencies = torch.randn(3, _FREQUENCIES) * torch.logspace(-1.2, 0.5, _FREQUENCIES)
        self.register_buffer("frequencies", frequencies.double())
        self.fourier_proj = nn.Linear(2 * _FREQUENCIES, d, bias=False)
        nn.init.normal_(self.fourier_proj.weight, std=0.003)
        self.register_buffer("positions", positional_encoding(WINDOW_SIZE, e))
        self.position_proj = nn.Linear(e, e, bias=False)
        nn.init.normal_(self.position_proj.weight, std=0.01)
        self.context_proj = nn.Linear(d, e, bias=False)
        self.repeat = RepeatHead(d, e, WeatherFeatures, config.dropout)
        self.query_proj = nn.Linear(d, d)
        self.geo_gates = nn.Linear(d, feature_count(GeoGates))
        self.anchor_weight = nn.Linear(OWN_FEATURES, 1)
        self.dropout = nn.Dropout(config.dropout)
        self.kind = embedding(vocabulary.size("interactions"), e, std=0.3)
        self.aside = nn.Parameter(torch.zeros(d))
        self.reads_crowd = config.crowd
        if config.crowd:
            self.crowd = CrowdHead(d, config.shortlist)

    def calibrate(self, timeline: CheckInTimeline) -> None:
        self.repeat.encoder.calibrate(timeline)

    def hidden_matrices(self) -> list[Tensor]:
        """`fourier_proj` is no hidden layer, but an embedding of position."""
        return [each for each in super().hidden_matrices() if each is not self.fourier_proj.weight]

    def encode(self, features: PlaceFeatures[Tensor]) -> Tensor:
        place = id_dropout(features.place, self.config.id_dropout, self.training)
        # In training, `people` is the count at its end. The crowd has the count at each request.
        log_visitors = (features.people.log1p() / 2 - 1) * (not self.reads_crowd)
        popularity = PopularityFeatures(log_visitors, is_unknown=(place == 0).float())
        phase = torch.remainder(features.point @ self.frequencies, 2 * math.pi).float()
        fourier = torch.cat([phase.sin(), phase.cos()], -1)
        x: Tensor = self.dropout(self.place(place)) + self.category(features.category)  # (P, d)
        x += self.popularity_mlp(torch.stack(popularity, -1)) / 10 + self.fourier_proj(fourier)
        return x

    def forward(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        own_squared_km = _own_squared_km(context)  # (B, S)
        history, request = self._embed(context, choices, own_squared_km)
        state = self.repeat.attn(history, request)  # (B, d)
        query = self.query_proj(self.dropout(state)) + history.pooled_history  # (B, d)
        own = self.repeat.scorer(history, state, query, choices.own_vector)  # (B, S)
        own = own - travel_penalty(own_squared_km.sqrt())
        candidates = self._score_candidates(context, choices, history, state, query)
        if not self.reads_crowd:
            return torch.cat([own, candidates.logits], 1)
        logits: Tensor = self.crowd(choices, state, own, history.features.own, candidates)
        return logits

    def attention(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        return self.repeat.attn.weights(*self._embed(context, choices, _own_squared_km(context)))

    def _embed(
        self, c: RecommendContext[Tensor], choices: RecommendChoices[Tensor], own_squared_km: Tensor
    ) -> tuple[HistoryEncoding, Tensor]:
        """Equations 5 to 7, for each visit and for the request (B, d)."""
        config = self.config
        hour_table = self.week_hour.weight + self.day_hour.weight.repeat(7, 1)  # (168, d)
        weather_table = self.weather.weight * config.weather
        weather = id_dropout(c.weather, 0.1, self.training) * int(config.weather)
        visits = (  # (B, N, e)
            F.embedding(c.visit_hour.long(), self.context_proj(hour_table))
            + F.embedding(c.visit_weather, self.context_proj(weather_table))
            + self.kind(c.visit_kind)
            + self.position_proj(self.positions * config.positions)[: c.visit_hour.shape[1]]
        )
        is_same_weather = (c.visit_weather == weather[:, None]) & (c.visit_weather > 0)
        extra = WeatherFeatures(is_same_weather.float())
        history = self.repeat.encoder(c, choices.own_vector, own_squared_km, extra, visits)
        user = self.dropout(self.user(id_dropout(c.user, config.id_dropout, self.training)))
        moment = F.embedding(c.hour.long(), hour_table) + F.embedding(weather, weather_table)
        request = history.request + user + moment + c.is_aside[:, None] * self.aside
        return history, request + self.crowd.staleness(choices) if self.reads_crowd else request

    def _score_candidates(
        self,
        c: RecommendContext[Tensor],
        choices: RecommendChoices[Tensor],
        history: HistoryEncoding,
        state: Tensor,
        query: Tensor,
    ) -> Scored:
        """Equation 11 for one query, plus terms for distance whose weights depend on the state."""
        # The anchors are the user's K latest places. Candidates that are near them score higher.
        k, features = self.config.anchors, history.features
        anchors = F.pad(c.own_point, (0, 0, 0, k))[:, :k]  # (B, K, 3)
        weights = F.softplus(self.anchor_weight(features.own))[..., 0] * features.own_mask
        weights = F.pad(weights, (0, k))[:, None, :k]  # (B, 1, K)
        to_user, to_anchors = _squared_km_from(c.heading, anchors, choices.candidate_point)
        anchor_affinity = (weights @ to_anchors.reciprocal() + 1e-3).log()[:, 0]  # (B, C)
        # The constants are where the gates start: distance repels, and returns are likelier.
        gates = GeoGates(*self.geo_gates(state).chunk(feature_count(GeoGates), 1))
        dot = grouped_matmul(query[:, None], choices.candidate_vector)[:, 0]
        distance = log_km(to_user)
        logits = (
            dot
            + (gates.distance - 1) * distance
            + (gates.anchor_affinity / 2 + 0.3) * anchor_affinity
            + (3 * gates.explore_bias - 6)
            - travel_penalty(to_user.sqrt())
        )
        return Scored(logits, dot, distance, anchor_affinity)


def _own_squared_km(context: RecommendContext[Tensor]) -> Tensor:
    return squared_km(context.heading[:, None], context.own_point)[:, 0]


def _squared_km_from(here: Tensor, anchors: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """Squared km to each candidate from `here` (B, C), and from each anchor (B, K, C).

    The model's largest tensors. Measuring from `here` makes float32 precise enough, and one
    product then gives |c|² - 2 a·c + |a|² for every anchor.
    """
    offsets = candidates.float().transpose(1, 2) - here.float()[..., None]  # (B, 3, C)
    squared = offsets.new_ones(1, 3) @ (offsets * offsets)  # (B, 1, C)
    a = (anchors - here[:, None]).float()
    a_squared = (a * a).sum(2, keepdim=True)
    # The caller divides by the result, so a margin that outgrows the rounding keeps it above 0.
    left = torch.cat([-2 * a, torch.ones_like(a_squared), 0.05 + a_squared * 1.0001], 2)
    return squared[:, 0], left @ torch.cat([offsets, squared, torch.ones_like(squared)], 1)
