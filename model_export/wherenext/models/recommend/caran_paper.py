"""CARAN as printed: equations 1 to 12. docs/models.md says how the ambiguous ones are read."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from wherenext.common import clock, geo
from wherenext.domain.weather import CONDITIONS
from wherenext.domain.window import WINDOW_SIZE
from wherenext.models.data.timeline import TRAIN
from wherenext.models.networks.base import Config, Model
from wherenext.models.networks.layers import (
    at_slots,
    embedding,
    grouped_matmul,
    positional_encoding,
    squared_km,
)
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.ranking.base import REFUSED
from wherenext.ranking.recommend.inputs import PlaceFeatures, RecommendChoices, RecommendContext
from wherenext.ranking.vocabulary import Vocabulary

_INIT_STD = 0.3


class PaperConfig(Config):
    epochs: int = Field(6, ge=1)
    batch_size: int = 128
    learning_rate: float = 0.003
    one_cycle: bool = False
    averaging: float = 0.15  # a constant rate leaves single checkpoints noisy
    sampled: int = 128

    width: int = Field(60, ge=2, multiple_of=2)
    dropout: float = Field(0.1, ge=0, lt=1)
    negatives: int = Field(10, ge=1)
    loss: Literal["printed", "cross-entropy"] = "printed"
    weather: bool = True
    positions: bool = True


class Interval(nn.Module):
    """Equation 8, summed over its d dimensions: a line between two learnt ends."""

    bound: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ends = nn.Parameter(torch.zeros(2, width))
        self.register_buffer("bound", torch.ones(()))  # the lower bound is 0

    def forward(self, interval: Tensor) -> Tensor:
        upper, lower = self.ends[0].sum(), self.ends[1].sum()
        return upper + (lower - upper) / self.bound * interval.minimum(self.bound)


class CaranPaper(Model):
    config_type = PaperConfig
    ablations = ("weather=false", "positions=false", "weather=false,positions=false")
    sweeps = (
        *(f"width={width}" for width in (20, 40, 60, 80)),
        *(f"negatives={count}" for count in (1, 10, 20, 40)),
    )
    positions: Tensor

    def __init__(self, vocabulary: Vocabulary, config: PaperConfig) -> None:
        super().__init__(vocabulary, config)
        d = config.width
        self.user = embedding(vocabulary.size("users"), d, _INIT_STD)
        self.place = embedding(vocabulary.size("places"), d, _INIT_STD)
        self.category = embedding(vocabulary.size("categories"), d, _INIT_STD)
        self.hour = embedding(168, d, _INIT_STD)
        self.weather = embedding(len(CONDITIONS), d, _INIT_STD)
        self.register_buffer("positions", positional_encoding(WINDOW_SIZE, d))
        self.visit_km, self.visit_hours, self.candidate_km = (Interval(d) for _ in range(3))
        self.qkv_proj = nn.Linear(d, 3 * d, bias=False)
        self.w_p = nn.Parameter(torch.zeros(WINDOW_SIZE))
        self.dropout = nn.Dropout(config.dropout)

    def calibrate(self, timeline: CheckInTimeline) -> None:
        training = timeline.parts == TRAIN
        points = timeline.catalogue.points[np.unique(timeline.rows[training])]
        across = 2 * float(geo.chord_km(points, points.mean(0)).max())
        for interval in (self.visit_km, self.candidate_km):
            interval.bound.fill_(max(across, 0.1))
        self.visit_hours.bound.fill_(max(np.ptp(timeline.times[training]) / clock.HOUR, 1))

    def encode(self, features: PlaceFeatures[Tensor]) -> Tensor:
        category = self.category(features.category) * (features.category > 0)[:, None]
        return torch.cat([self.place(features.place), category], 1)  # (P, 2d)

    def forward(
        self,
        context: RecommendContext[Tensor],
        choices: RecommendChoices[Tensor],
        weights: Tensor | None = None,
    ) -> Tensor:
        c, d = context, self.config.width
        attention, values = self._attend(context, choices)
        recency = attention @ values  # (B, N, d), equation 10

        # Equation 3. Equation 4 is the same for every place, so it cancels in the softmax.
        places = c.own_point, choices.candidate_point
        km = torch.cat([squared_km(c.own_point, points) for points in places], 2).sqrt()
        bias = self.candidate_km(km) / math.sqrt(d)  # (B, S, S + C): a place's visits share it
        bias = torch.where(
            choices.allowed[:, None], bias if weights is None else bias + weights, REFUSED
        )
        vectors = choices.own_vector, choices.candidate_vector
        matches = torch.cat(
            [grouped_matmul(recency / math.sqrt(d), each[..., :d]) for each in vectors], 2
        )
        per_visit = (matches + at_slots(bias, c.visit_slot)).softmax(2)  # (B, N, S + C)
        w_p = torch.where(c.visit_real, self.w_p[: c.visit_real.shape[1]], REFUSED).softmax(1)
        return (w_p[:, None] @ per_visit)[:, 0].clamp(min=1e-30).log()  # equation 11

    def attention(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        return self._attend(context, choices)[0]

    def loss(
        self,
        context: RecommendContext[Tensor],
        choices: RecommendChoices[Tensor],
        weights: Tensor,
        labels: Tensor,
    ) -> Tensor:
        logs = self(context, choices, weights)
        if self.config.loss == "cross-entropy":
            return F.nll_loss(logs, labels)
        # Algorithm 1: distinct negatives, uniform over the catalogue. The largest random keys are
        # drawn, and a sampled candidate's key grows with the number of places that it stands for.
        keys = (torch.rand_like(logs) ** (-weights).exp() * choices.allowed).scatter(
            1, labels[:, None], 0
        )
        drawn, negatives = keys.topk(min(self.config.negatives, logs.shape[1]))
        return printed_loss(logs - weights, labels, negatives, drawn > 0)

    def _attend(
        self, c: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> tuple[Tensor, Tensor]:
        config, d = self.config, self.config.width
        own = choices.own_vector[..., :d] + choices.own_vector[..., d:]
        embedded = (  # (B, N, d), equations 5 to 7
            self.user(c.user)[:, None]
            + at_slots(own, c.visit_slot)
            + self.hour(c.visit_hour.long())
            + self.weather(c.visit_weather) * config.weather
            + self.positions[: c.visit_slot.shape[1]] * config.positions
        )
        points = at_slots(c.own_point, c.visit_slot)
        intervals = (  # (B, N, N), equations 1, 2 and 8
            self.visit_km(squared_km(points, points).sqrt())
            + self.visit_hours((c.visit_age[:, :, None] - c.visit_age[:, None]).abs())
        )
        queries, keys, values = self.qkv_proj(self.dropout(embedded)).chunk(3, -1)
        scores = (queries @ keys.transpose(1, 2) + intervals) / math.sqrt(d)
        return torch.where(c.visit_real[:, None], scores, REFUSED).softmax(2), values  # equation 9


def printed_loss(logs: Tensor, labels: Tensor, negatives: Tensor, is_drawn: Tensor) -> Tensor:
    """Equation 12, from log-probabilities."""
    misses = (-logs.gather(1, negatives).exp().clamp(max=1 - 1e-6)).log1p() * is_drawn
    return -(logs.gather(1, labels[:, None])[:, 0] + misses.sum(1)).mean()
