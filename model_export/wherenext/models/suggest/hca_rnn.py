"""The default Suggest model: a recurrent network with attention within and across sessions.

The paper's softmax over [H; C] is the head that ranks public phrases. A second head scores
the user's own queries, and one softmax spans both. wherenext.ranking.base names the shapes.
"""

import math
from typing import NamedTuple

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
    feature_count,
    grouped_matmul,
    log_km,
    masked_softmax,
    mlp,
)
from wherenext.models.networks.repeat_head import HistoryEncoding, RepeatHead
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


class RouteFeatures(NamedTuple):
    """(B, 1). They follow the three coordinates each of the position and the destination."""

    has_position: Tensor
    has_destination: Tensor
    log_distance: Tensor  # between the two


class LocationFeatures(NamedTuple):
    """Of where each past query was made: (B, N)."""

    is_known: Tensor
    log_distance: Tensor  # from where the user is now
    is_here: Tensor


class GeoGates(NamedTuple):
    """How much this user, now, cares about each term of a phrase's logit: (B, 1)."""

    distance: Tensor
    names_a_place: Tensor
    destination_distance: Tensor
    explore_bias: Tensor


class AttentiveGru(nn.Module):
    """A GRU along sequences that are padded on the left, and attention over its states."""

    def __init__(self, width: int, attends: bool) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width, batch_first=True)
        self.k_proj = nn.Linear(width, width)
        self._attends = attends

    def forward(self, x: Tensor, mask: Tensor, query: Tensor) -> Tensor:
        """x (B, M, L, e), mask (B, M, L), query (B, e): one vector a sequence, (B, M, e)."""
        states: Tensor = self.gru(x.flatten(0, 1))[0].reshape(x.shape)
        if not self._attends:
            return states[:, :, -1] * mask[..., -1:]
        scores = (self.k_proj(states).tanh().flatten(1, 2) @ query[..., None]).reshape(mask.shape)
        return (masked_softmax(scores, mask)[:, :, None] @ states)[:, :, 0]


class HcaRnn(PhraseEncoderModel):
    config_type = HcaConfig
    ablations = tuple(
        f"{part}=false" for part in ("query_attention", "session_attention", "context", "pointer")
    )
    sweeps = tuple(f"width={width}" for width in (16, 32, 48, 96))
    point_mean: Tensor
    point_std: Tensor

    def __init__(self, vocabulary: Vocabulary, config: HcaConfig) -> None:
        super().__init__(vocabulary, config)
        d, e = config.width, config.event_width
        self.register_buffer("point_mean", torch.zeros(3))
        self.register_buffer("point_std", torch.ones(()))
        self.week_hour, self.day_hour = embedding(168, d), embedding(24, d)
        self.mode = embedding(len(query_location.TRAVEL_MODES), d, std=0.3)
        self.route_mlp = mlp(2 * len(self.point_mean) + feature_count(RouteFeatures), d, d)
        self.phrase_proj, self.hour_proj = nn.Linear(d, e), nn.Linear(d, e, bias=False)
        self.q_proj = nn.Linear(d, 2 * e)  # a query for each level's attention
        self.query_level = AttentiveGru(e, config.query_attention)
        self.session_level = AttentiveGru(e, config.session_attention)
        self.fusion = nn.Linear(3 * e + d, d)
        self.repeat = RepeatHead(d, e, LocationFeatures, config.dropout)
        self.query_proj = nn.Linear(d, d)
        self.geo_gates = nn.Linear(d, feature_count(GeoGates))

    def calibrate(self, timeline: QueryTimeline) -> None:
        self.repeat.encoder.calibrate(timeline)
        training = np.flatnonzero(timeline.parts == TRAIN)
        packed = b"".join(timeline.events[index].location for index in training)
        points = geo.points(query_location.columns(packed)["position"])
        # Once only: a model that is fine-tuned must keep the scale that it has learnt.
        if len(points := points[~np.isnan(points[:, 0])]) and not self.point_mean.any():
            self.point_mean.copy_(torch.from_numpy(points.mean(0)))
            self.point_std.fill_(max(points.std(0).mean(), 0.1))

    def scores(self, context: SuggestContext[Tensor], choices: SuggestChoices[Tensor]) -> Tensor:
        if not self.config.context:
            context, choices = _without_context(context, choices)
        history, request = self._embed(context, choices)
        state = self.repeat.attn(history, request)  # (B, d)
        query = self.query_proj(self.dropout(state)) + history.pooled_history  # (B, d)
        gates = GeoGates(*self.geo_gates(state).chunk(feature_count(GeoGates), 1))
        geo_logits, s = _geo_logits(gates, choices), context.own_row.shape[1]  # (B, S + C)
        candidates = grouped_matmul(query[:, None], choices.candidate_vector)[:, 0]
        candidates = candidates + geo_logits[:, s:]  # (B, C)
        if self.config.pointer:
            own = self.repeat.scorer(history, state, query, choices.own_vector)  # (B, S)
            candidates = candidates + (3 * gates.explore_bias - 6)  # at first, repeats are likelier
        else:
            own = (choices.own_vector @ query[..., None])[..., 0] + geo_logits[:, :s]
        logits: Tensor = torch.cat([own, candidates], 1) - travel_penalty(choices.choice_km)
        return logits

    def _embed(
        self, c: SuggestContext[Tensor], choices: SuggestChoices[Tensor]
    ) -> tuple[HistoryEncoding, Tensor]:
        """The past queries, and the request (B, d) with the paper's [H; C] fused into it."""
        hour_table = self.week_hour.weight + self.day_hour.weight.repeat(7, 1)  # (168, d)
        hours = F.embedding(c.visit_hour.long(), self.hour_proj(hour_table))  # (B, N, e)
        situation = F.embedding(c.hour.long(), hour_table) + self._embed_route(c)  # the paper's C
        own_squared_km = choices.choice_km[:, : c.own_row.shape[1]] ** 2
        history = self.repeat.encoder(
            c, choices.own_vector, own_squared_km, _location_features(c.visit_km), hours
        )
        queries = at_slots(self.phrase_proj(choices.own_vector), c.visit_slot) + hours
        sessions = self._read_sessions(c, queries, situation + history.request)  # the paper's H
        fused = self.fusion(torch.cat([sessions, situation], 1))
        return history, history.request + situation + fused

    def _read_sessions(self, c: SuggestContext[Tensor], queries: Tensor, request: Tensor) -> Tensor:
        """The latest session, the same if it is still going on, and all sessions: (B, 3e)."""
        mask = (c.sessions > 0).float()  # (B, sessions, length)
        x = at_slots(F.pad(queries, (0, 0, 1, 0)), c.sessions.flatten(1))
        q_query, q_session = (self.q_proj(request) / math.sqrt(queries.shape[2])).chunk(2, 1)
        sessions = self.query_level(x.unflatten(1, c.sessions.shape[1:]), mask, q_query)
        overall = self.session_level(sessions[:, None], mask[:, None, :, -1], q_session)[:, 0]
        is_ongoing = (c.idle[:, None] <= SESSION_GAP / HOUR).float()
        return torch.cat([sessions[:, -1], sessions[:, -1] * is_ongoing, overall], 1)

    def _embed_route(self, c: SuggestContext[Tensor]) -> Tensor:
        """The position, the destination and the mode of travel: (B, d)."""
        points = torch.stack([c.here, c.destination], 1).float()  # (B, 2, 3)
        is_known = (points.abs().sum(2, keepdim=True) > 0).float()  # (B, 2, 1)
        normalised = ((points - self.point_mean) / self.point_std).clamp(-4, 4) * is_known
        squared = ((points[:, 0] - points[:, 1]) ** 2).sum(1, keepdim=True)
        route = RouteFeatures(
            has_position=is_known[:, 0],
            has_destination=is_known[:, 1],
            log_distance=log_km(squared) * is_known[:, 0] * is_known[:, 1],
        )
        x: Tensor = self.route_mlp(torch.cat([normalised.flatten(1) / 2, *route], 1))
        x += self.mode(c.mode)
        return x


def _location_features(km: Tensor) -> LocationFeatures:
    is_known = (km >= 0).float()
    return LocationFeatures(
        is_known=is_known, log_distance=log_km(km**2) * is_known, is_here=(km < 0.1) * is_known
    )


def _geo_logits(gates: GeoGates, choices: SuggestChoices[Tensor]) -> Tensor:
    """From how far the nearest place of each name is, from the user and from their destination."""
    km, destination_km = choices.choice_km, choices.choice_destination_km
    names_a_place = (km >= 0).float()
    # Softplus keeps this weight positive, so that the nearer of two equals always comes first.
    decay = F.softplus(gates.distance + 1) * (log_km(km * km) * names_a_place)
    detour = gates.destination_distance * log_km(destination_km * destination_km)
    return gates.names_a_place * names_a_place - decay + detour * (destination_km >= 0)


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
