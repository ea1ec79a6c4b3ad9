"""The head that points at a user's own past, for places and for queries alike.

Each past event is described relative to the request: how long ago, at what time of day, after
what. The request attends to these, and each event then votes for its own item.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.common import clock
from wherenext.models.data.timeline import TRAIN, Timeline
from wherenext.models.networks.layers import (
    at_slots,
    earlier,
    log_hours,
    log_km,
    masked_softmax,
    membership,
    mlp,
)

OWN_FACTS, _EVENT_FACTS, _REQUEST_FACTS = 9, 16, 10
_HEADS, _VOTES = 4, 8
_DAY = math.pi / 12  # radians an hour


class HistoryEncoding(NamedTuple):
    real: Tensor  # (B, N) 0 for padding
    own_real: Tensor  # (B, S)
    member: Tensor  # (B, S, N)
    own_facts: Tensor  # (B, S, OWN_FACTS)
    events: Tensor  # (B, N, e)
    request: Tensor  # (B, d)
    taste: Tensor  # (B, d) the own items' vectors, pooled


class RepeatHead(nn.Module):
    max_idle: Tensor
    max_age: Tensor

    def __init__(self, width: int, event_width: int, extra_facts: int, dropout: float) -> None:
        super().__init__()
        d, e = width, event_width
        self.register_buffer("most_idle", torch.tensor(24.0 * 30))
        self.register_buffer("most_age", torch.tensor(24.0 * 365))
        self.own_in = nn.Linear(d + OWN_FACTS, e)
        self.event_in = nn.Linear(_EVENT_FACTS + extra_facts, e, bias=False)
        self.event_out = nn.Linear(e, e)
        self.request_in = mlp(_REQUEST_FACTS, d, d)
        self.recent_in = nn.Linear(2 * d, d, bias=False)
        self.ask = nn.Linear(d, _HEADS * e)
        self.told = nn.Linear((_HEADS + 1) * e, d)
        self.think = nn.Sequential(nn.Dropout(dropout), mlp(d, 2 * d, d))
        self.norm = nn.LayerNorm(d)
        self.modulate = nn.Linear(d, 2 * e)
        self.vote = nn.Linear(e, _VOTES)
        self.judge_in = nn.Linear(_VOTES + OWN_FACTS + 1 + d, d, bias=False)
        self.judge_request = nn.Linear(d, d)
        self.judge_out = mlp(d, 32, 1)

    def calibrate(self, timeline: Timeline) -> None:
        """Elapsed times are clipped to those seen, so an old window still gets a sound answer."""
        times = timeline.times[timeline.parts == TRAIN] / clock.HOUR
        follows = timeline.earlier[timeline.parts == TRAIN][1:] > 0
        if follows.any():
            self.max_idle.fill_(np.quantile(np.diff(times)[follows], 0.99))
            self.max_age.fill_(np.ptp(times))

    def describe(
        self,
        c: Any,
        vectors: Tensor,
        squared_km: Tensor,
        extra_facts: list[Tensor],
        context: Tensor,
    ) -> HistoryEncoding:
        """`c` is a task's Context; `vectors` and `squared_km` are the own items'.

        `extra_facts`, each (B, N), and `context` (B, N, e) are the model's own say on each event.
        """
        real, own_real = c.visit_real.float(), (c.own_row > 0).float()
        member = membership(c.visit_real, c.visit_slot, c.own_row.shape[1])
        idle, timed = c.idle.minimum(self.max_idle)[:, None], c.timed[:, None]
        age = c.visit_age.minimum(self.max_age) * real
        rank = torch.arange(real.shape[1], device=real.device).float()
        today = (age + idle < 12).float() * real
        tallies = member @ _side_by_side(real, real * 0.9**rank, real * 0.98**rank, today)
        own_facts = _side_by_side(
            log_km(squared_km),
            (c.own_row == c.own_row[:, :1]).float(),
            (c.own_category == c.own_category[:, :1]).float(),
            (squared_km < 0.3**2).float(),
            log_hours(c.own_age.minimum(self.max_age) + idle),
        )
        own_facts = torch.cat([own_facts, tallies.log1p()], -1)

        has_earlier = earlier(real)
        phase = (c.hour[:, None] - c.visit_hour) * _DAY
        day, week = phase.cos(), (phase / 7).cos()
        gap = log_hours((earlier(age) - age).relu().minimum(self.max_idle))
        event_facts = _side_by_side(
            log_hours(age + idle),
            (rank.log1p() / 2).expand_as(real),
            *(day, phase.sin(), (4 * day - 4).exp(), (30 * day - 30).exp()),
            *(week, (40 * week - 40).exp()),
            ((c.visit_hour >= 120) == (c.hour[:, None] >= 120)).float(),  # both weekend, or neither
            gap,
            (gap - log_hours(idle)).abs() * timed,
            ((c.visit_hour[:, :1] - earlier(c.visit_hour)) * _DAY).cos() * has_earlier,
            timed.expand_as(real),
            *extra_facts,
        )
        # Did the event follow something like the latest one: near it, the same, of its kind?
        followed = at_slots(own_facts[..., :3], earlier(c.visit_slot)) * has_earlier[..., None]
        events = at_slots(self.own_in(torch.cat([vectors, own_facts], -1)), c.visit_slot)
        events = events + self.event_in(torch.cat([event_facts, followed], -1)) + context

        count, distinct, visits = _total(real), _total(own_real), tallies[..., 0]
        request_facts = [
            *(log_hours(idle), timed, log_hours(idle) * timed, count.log1p() / 3, distinct / 30),
            *(
                (c.hour[:, None] * _DAY).sin(),
                (c.hour[:, None] * _DAY).cos(),
                _total(today).log1p(),
            ),
            _total(visits * visits.log1p()) / (count + 1),  # how much of a regular they are
            _total((visits == 1) * tallies[..., 1]) / 5,  # how much they have explored of late
        ]
        taste = (own_real[:, None] @ vectors)[:, 0] / (distinct + 1).sqrt()
        request = self.request_in(torch.cat(request_facts, 1))
        request = request + self.recent_in(torch.cat([vectors[:, 0], taste], 1))
        return HistoryEncoding(
            real, own_real, member, own_facts, self.event_out(events.relu()), request, taste
        )

    def attention(self, past: HistoryEncoding, request: Tensor) -> Tensor:
        """Equation 10 with the request as its one query: (B, heads, N)."""
        width = past.events.shape[2]
        scores = self.ask(request).unflatten(1, (_HEADS, width)) @ past.events.transpose(1, 2)
        return masked_softmax(scores / math.sqrt(width), past.real[:, None])

    def attend(self, past: HistoryEncoding, request: Tensor) -> Tensor:
        read = (self.attention(past, request) @ past.events).flatten(1)
        request = request + self.told(torch.cat([read, past.events[:, 0] * past.real[:, :1]], 1))
        state: Tensor = self.norm(request + self.think(request))
        return state

    def score(self, past: HistoryEncoding, state: Tensor, wish: Tensor, vectors: Tensor) -> Tensor:
        """Logits of the own items: (B, S). `wish` is what the catalogue's head is looking for."""
        scale, shift = self.modulate(state)[:, None].chunk(2, -1)
        votes = self.vote((past.events * (1 + scale) + shift).relu()).clamp(max=20).exp()
        pooled = (past.member @ votes + 1e-3).log()  # (B, S, votes)
        match = vectors * wish[:, None]
        evidence = torch.cat([pooled / 2, past.own_facts, vectors @ wish[..., None], match], -1)
        hidden = self.judge_in(evidence) + self.judge_request(state)[:, None]
        logits: Tensor = pooled[..., 0] + self.judge_out(hidden.relu())[..., 0]
        return logits


def _side_by_side(*columns: Tensor) -> Tensor:
    # Whole rows and one transpose: several times faster than interleaving single values.
    return torch.stack(columns, 1).transpose(1, 2)


def _total(values: Tensor) -> Tensor:
    return values.sum(1, keepdim=True)
