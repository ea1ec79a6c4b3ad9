"""The default place model: CARAN's context embedding and recency attention, made repeat-aware.

One head points at the user's own places, one ranks the catalogue, and one softmax spans both.
Equation numbers are the paper's; shapes are named in wherenext.ranking.base.
"""

import math

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from wherenext.domain.weather import CONDITIONS
from wherenext.domain.window import WINDOW_SIZE
from wherenext.models.networks.base import Config, Model
from wherenext.models.networks.layers import (
    embedding,
    id_dropout,
    log_km,
    mlp,
    per_group,
    positional_encoding,
    squared_km,
)
from wherenext.models.networks.repeat_head import OWN_FACTS, HistoryEncoding, RepeatHead
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.ranking.base import travel_penalty
from wherenext.ranking.recommend.inputs import PlaceFeatures, RecommendChoices, RecommendContext
from wherenext.ranking.vocabulary import Vocabulary

_WAVES = 32


class CaranConfig(Config):
    epochs: int = Field(8, ge=1)
    least_steps: int = 800
    batch_size: int = 256
    learning_rate: float = 0.006
    weight_decay: float = 0.1
    averaging: float = 0.2
    sampled: int = 1000

    width: int = Field(48, ge=1)
    event_width: int = Field(48, ge=2, multiple_of=2)
    anchors: int = Field(6, ge=1)  # how many recent places attract candidates
    dropout: float = Field(0.5, ge=0, lt=1)
    id_dropout: float = Field(0.4, ge=0, le=1)
    weather: bool = True
    positions: bool = True


class Caran(Model):
    config_type = CaranConfig
    ablations = ("weather=false", "positions=false", "weather=false,positions=false")
    sweeps = tuple(f"width={width}" for width in (16, 32, 48, 96))
    waves: Tensor
    order: Tensor

    def __init__(self, vocabulary: Vocabulary, config: CaranConfig) -> None:
        super().__init__(vocabulary, config)
        d, e = config.width, config.event_width
        self.user = embedding(vocabulary.size("users"), d)
        self.place = embedding(vocabulary.size("places"), d)
        self.category = embedding(vocabulary.size("categories"), d)
        self.week_hour, self.day_hour = embedding(168, d), embedding(24, d)
        self.weather = embedding(len(CONDITIONS), d)
        self.popularity = mlp(2, 16, d)
        # Plane waves from 2 to 100 km long let a vector say what part of town a place is in.
        self.register_buffer(
            "waves", (torch.randn(3, _WAVES) * torch.logspace(-1.2, 0.5, _WAVES)).double()
        )
        self.area = nn.Linear(2 * _WAVES, d, bias=False)
        nn.init.normal_(self.area.weight, std=0.003)
        self.register_buffer("order", positional_encoding(WINDOW_SIZE, e))
        self.position = nn.Linear(e, e, bias=False)
        nn.init.normal_(self.position.weight, std=0.01)
        self.narrow = nn.Linear(d, e, bias=False)
        self.repeat_head = RepeatHead(d, e, extra_facts=1, dropout=config.dropout)
        self.wish, self.reach = nn.Linear(d, d), nn.Linear(d, 3)
        self.pull = nn.Linear(OWN_FACTS, 1)
        self.drop = nn.Dropout(config.dropout)

    def calibrate(self, timeline: CheckInTimeline) -> None:
        self.repeat_head.calibrate(timeline)

    def encode(self, features: PlaceFeatures[Tensor]) -> Tensor:
        place = id_dropout(features.place, self.config.id_dropout, self.training)
        renown = torch.stack([features.people.log1p() / 2 - 1, (place == 0).float()], -1)
        phase = torch.remainder(features.point @ self.waves, 2 * math.pi).float()
        vectors: Tensor = self.drop(self.place(place)) + self.category(features.category)
        vectors += self.popularity(renown) / 10 + self.area(
            torch.cat([phase.sin(), phase.cos()], -1)
        )
        return vectors

    def forward(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        own_squared = squared_km(context.here[:, None], context.own_point)[:, 0]  # (B, S)
        past, request = self._read(context, choices, own_squared)
        state = self.repeat_head.attend(past, request)  # (B, d)
        wish = self.wish(self.drop(state)) + past.taste
        own = self.repeat_head.score(past, state, wish, choices.own_vector)
        own = own - travel_penalty(own_squared.sqrt())
        return torch.cat([own, self._explore(context, choices, past, state, wish)], 1)

    def attention(
        self, context: RecommendContext[Tensor], choices: RecommendChoices[Tensor]
    ) -> Tensor:
        own_squared = squared_km(context.here[:, None], context.own_point)[:, 0]
        return self.repeat_head.attention(*self._read(context, choices, own_squared))

    def _read(
        self, c: RecommendContext[Tensor], choices: RecommendChoices[Tensor], own_squared: Tensor
    ) -> tuple[HistoryEncoding, Tensor]:
        """Equations 5 to 7, for each visit and for the request."""
        config = self.config
        hours = self.week_hour.weight + self.day_hour.weight.repeat(7, 1)
        skies = self.weather.weight * config.weather
        weather = id_dropout(c.weather, 0.1, self.training) * int(config.weather)
        visit_context = (  # (B, N, e)
            F.embedding(c.visit_hour.long(), self.narrow(hours))
            + F.embedding(c.visit_weather, self.narrow(skies))
            + self.position(self.order * config.positions)[: c.visit_hour.shape[1]]
        )
        same_weather = ((c.visit_weather == weather[:, None]) & (c.visit_weather > 0)).float()
        past = self.repeat_head.describe(
            c, choices.own_vector, own_squared, [same_weather], visit_context
        )
        user = self.drop(self.user(id_dropout(c.user, config.id_dropout, self.training)))
        moment = F.embedding(c.hour.long(), hours) + F.embedding(weather, skies)
        return past, past.request + user + moment

    def _explore(
        self,
        c: RecommendContext[Tensor],
        choices: RecommendChoices[Tensor],
        past: HistoryEncoding,
        state: Tensor,
        wish: Tensor,
    ) -> Tensor:
        """Equation 11 for one query, with a distance decay that depends on it: (B, C)."""
        count = self.config.anchors
        anchors = F.pad(c.own_point, (0, 0, 0, count))[:, :count]
        pull = F.softplus(self.pull(past.own_facts))[..., 0] * past.own_real
        pull = F.pad(pull, (0, count))[:, None, :count]
        squared, to_anchors = _squared_km_from(c.here, anchors, choices.candidate_point)
        haunts = (pull @ to_anchors.reciprocal() + 1e-3).log()[:, 0]
        decay, loyalty, curiosity = self.reach(state).chunk(3, 1)
        logits: Tensor = (
            per_group(wish[:, None], choices.candidate_vector)[:, 0]
            + (decay - 1) * log_km(squared)
            + (loyalty / 2 + 0.3) * haunts
            + (3 * curiosity - 6)
            - travel_penalty(squared.sqrt())
        )
        return logits


def _squared_km_from(here: Tensor, anchors: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """To each candidate from `here` (B, C) and, softened, from each anchor (B, K, C).

    The model's largest tensors. Measuring from `here` makes float32 precise enough, and one
    product then gives |c|² - 2 a·c + |a|² for every anchor.
    """
    offsets = candidates.float().transpose(1, 2) - here.float()[..., None]  # (B, 3, C)
    squared = offsets.new_ones(1, 3) @ (offsets * offsets)  # (B, 1, C)
    a = (anchors - here[:, None]).float()
    own = (a * a).sum(2, keepdim=True)
    # The softening grows with the rounding error, so that no sum comes out as 0 or less.
    left = torch.cat([-2 * a, torch.ones_like(own), 0.05 + own * 1.0001], 2)
    return squared[:, 0], left @ torch.cat([offsets, squared, torch.ones_like(squared)], 1)
