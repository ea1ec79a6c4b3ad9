"""The query model: a recurrent network with attention within sessions and across them.

The paper's softmax over [H; C] is the head that ranks public phrases. A second head points at
the user's own queries, and one softmax spans both. wherenext.ranking.base names the shapes.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wherenext.common import geo
from wherenext.common.clock import HOUR
from wherenext.domain import query_location
from wherenext.models.data.timeline import TRAIN
from wherenext.models.networks.layers import (
    at_slots,
    embedding,
    log_km,
    masked_softmax,
    mlp,
    per_group,
)
from wherenext.models.networks.repeat_head import RepeatHead
from wherenext.models.suggest.phrase_encoder import PhraseEncoderModel, RnnConfig
from wherenext.models.suggest.timeline import QueryTimeline
from wherenext.ranking.base import travel_penalty
from wherenext.ranking.suggest.catalogue import UNKNOWN_KM
from wherenext.ranking.suggest.inputs import SESSION_GAP, SuggestChoices, SuggestContext
from wherenext.ranking.vocabulary import Vocabulary


class HcaConfig(RnnConfig):
    query_attention: bool = True
    session_attention: bool = True
    context: bool = True
    pointer: bool = True


class Level(nn.Module):
    """A GRU along sequences that are padded on the left, and attention over its states."""

    def __init__(self, width: int, attends: bool) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width, batch_first=True)
        self.key = nn.Linear(width, width)
        self._attends = attends

    def forward(self, steps: Tensor, real: Tensor, asking: Tensor) -> Tensor:
        """steps (B, M, L, e), real (B, M, L), asking (B, e): one vector a sequence, (B, M, e)."""
        states: Tensor = self.gru(steps.flatten(0, 1))[0].reshape(steps.shape)
        if not self._attends:
            return states[:, :, -1] * real[..., -1:]
        scores = (self.key(states).tanh().flatten(1, 2) @ asking[..., None]).reshape(real.shape)
        return (masked_softmax(scores, real)[:, :, None] @ states)[:, :, 0]


class HcaRnn(PhraseEncoderModel):
    config_type = HcaConfig
    ablations = tuple(
        f"{part}=false" for part in ("query_attention", "session_attention", "context", "pointer")
    )
    sweeps = tuple(f"width={width}" for width in (16, 32, 48, 96))
    centre: Tensor
    spread: Tensor

    def __init__(self, vocabulary: Vocabulary, config: HcaConfig) -> None:
        super().__init__(vocabulary, config)
        d, e = config.width, config.event_width
        self.register_buffer("centre", torch.zeros(3))
        self.register_buffer("spread", torch.ones(()))
        self.week_hour, self.day_hour = embedding(168, d), embedding(24, d)
        self.mode = embedding(len(query_location.TRAVEL_MODES), d, spread=0.3)
        self.situation = mlp(9, d, d)
        self.query_in, self.hour_in = nn.Linear(d, e), nn.Linear(d, e, bias=False)
        self.asking = nn.Linear(d, 2 * e)
        self.within = Level(e, config.query_attention)
        self.across = Level(e, config.session_attention)
        self.fuse = nn.Linear(3 * e + d, d)
        self.repeat_head = RepeatHead(d, e, extra_facts=3, dropout=config.dropout)
        self.wish, self.reach = nn.Linear(d, d), nn.Linear(d, 4)

    def calibrate(self, timeline: QueryTimeline) -> None:
        self.repeat_head.calibrate(timeline)
        training = np.flatnonzero(timeline.parts == TRAIN)
        packed = query_location.columns(
            b"".join(timeline.events[index].location for index in training)
        )
        points = geo.points(packed["position"])
        # Once only: a model that goes on training must keep the scale that it has learnt.
        if len(points := points[~np.isnan(points[:, 0])]) and not self.centre.any():
            self.centre.copy_(torch.from_numpy(points.mean(0)))
            self.spread.fill_(max(points.std(0).mean(), 0.1))

    def scores(self, context: SuggestContext[Tensor], choices: SuggestChoices[Tensor]) -> Tensor:
        if not self.config.context:
            context, choices = _without_context(context, choices)
        c, own = context, context.own_row.shape[1]
        hours = self.week_hour.weight + self.day_hour.weight.repeat(7, 1)
        visit_hours = F.embedding(c.visit_hour.long(), self.hour_in(hours))  # (B, N, e)
        situation = F.embedding(c.hour.long(), hours) + self._position_and_route(c)  # the paper's C

        km = choices.choice_km
        is_placed, was_located = (km >= 0).float(), (c.visit_km >= 0).float()
        distance = log_km(km * km) * is_placed
        features = [
            was_located,
            log_km(c.visit_km**2) * was_located,
            (c.visit_km < 0.1) * was_located,
        ]
        past = self.repeat_head.describe(
            c, choices.own_vector, km[:, :own] ** 2, features, visit_hours
        )
        queries = at_slots(self.query_in(choices.own_vector), c.visit_slot) + visit_hours
        timeline = self._hierarchy(c, queries, situation + past.request)  # the paper's H
        request = past.request + situation + self.fuse(torch.cat([timeline, situation], 1))
        state = self.repeat_head.attend(past, request)

        wish = self.wish(self.drop(state)) + past.taste
        decay, placed, heading, curiosity = self.reach(state).chunk(4, 1)
        ahead = choices.choice_destination_km
        # Softplus keeps the decay a decay: among equals, the nearer place comes first.
        geography = placed * is_placed - F.softplus(decay + 1) * distance
        geography = geography + heading * log_km(ahead * ahead) * (ahead >= 0)
        others = per_group(wish[:, None], choices.candidate_vector)[:, 0] + geography[:, own:]
        if self.config.pointer:
            mine = self.repeat_head.score(past, state, wish, choices.own_vector)
            others = others + (3 * curiosity - 6)
        else:
            mine = (choices.own_vector @ wish[..., None])[..., 0] + geography[:, :own]
        logits: Tensor = torch.cat([mine, others], 1) - travel_penalty(km)
        return logits

    def _hierarchy(self, c: SuggestContext[Tensor], queries: Tensor, request: Tensor) -> Tensor:
        """The latest session, the same if it is still going on, and all sessions: (B, 3e)."""
        real = (c.sessions > 0).float()
        steps = at_slots(F.pad(queries, (0, 0, 1, 0)), c.sessions.flatten(1))
        within, across = (self.asking(request) / math.sqrt(queries.shape[2])).chunk(2, 1)
        sessions = self.within(steps.unflatten(1, c.sessions.shape[1:]), real, within)
        user = self.across(sessions[:, None], real[:, None, :, -1], across)[:, 0]
        goes_on = (c.idle[:, None] <= SESSION_GAP / HOUR).float()
        return torch.cat([sessions[:, -1], sessions[:, -1] * goes_on, user], 1)

    def _position_and_route(self, c: SuggestContext[Tensor]) -> Tensor:
        points = torch.stack([c.here, c.destination], 1).float()  # (B, 2, 3)
        is_known = (points.abs().sum(2, keepdim=True) > 0).float()
        normalised = ((points - self.centre) / self.spread).clamp(-4, 4) * is_known
        squared = ((points[:, 0] - points[:, 1]) ** 2).sum(1, keepdim=True)
        trip = log_km(squared) * is_known[:, 0] * is_known[:, 1]
        features = torch.cat([normalised.flatten(1) / 2, is_known[..., 0], trip], 1)
        situation: Tensor = self.situation(features) + self.mode(c.mode)
        return situation


def _without_context(
    c: SuggestContext[Tensor], choices: SuggestChoices[Tensor]
) -> tuple[SuggestContext[Tensor], SuggestChoices[Tensor]]:
    """No hour, position or route, in either head."""
    blank = ("hour", "visit_hour", "here", "destination", "mode")
    c = c._replace(
        **{name: getattr(c, name) * 0 for name in blank}, visit_km=c.visit_km * 0 + UNKNOWN_KM
    )
    unknown = choices.choice_km * 0 + UNKNOWN_KM
    return c, choices._replace(choice_km=unknown, choice_destination_km=unknown)
