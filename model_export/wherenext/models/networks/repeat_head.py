"""The head that scores the user's own items, for places and for queries alike.

It has three parts. The encoder describes each past event relative to the request. The attention
block lets the request read those events. The scorer pools each item's events into its logit.
d is the width of an item and of the request, and e that of an event.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.common import clock
from wherenext.models.data.timeline import TRAIN, Timeline
from wherenext.models.networks.history_features import (
    EVENT_FEATURES,
    OWN_FEATURES,
    REQUEST_FEATURES,
    HistoryFeatures,
    history_features,
)
from wherenext.models.networks.layers import at_slots, feature_count, masked_softmax, mlp

_HEADS, _EVENT_LOGITS = 4, 8


class HistoryEncoding(NamedTuple):
    features: HistoryFeatures
    events: Tensor  # (B, N, e)
    request: Tensor  # (B, d)
    pooled_history: Tensor  # (B, d) the own items' vectors, summed and scaled


class HistoryEncoder(nn.Module):
    max_idle: Tensor
    max_age: Tensor

    def __init__(self, d: int, e: int, extra_features: type[NamedTuple]) -> None:
        super().__init__()
        self.register_buffer("max_idle", torch.tensor(24.0 * 30))
        self.register_buffer("max_age", torch.tensor(24.0 * 365))
        self.own_proj = nn.Linear(d + OWN_FEATURES, e)
        self.event_proj = nn.Linear(EVENT_FEATURES + feature_count(extra_features), e, bias=False)
        self.event_out = nn.Linear(e, e)
        self.request_mlp = mlp(REQUEST_FEATURES, d, d)
        self.recent_proj = nn.Linear(2 * d, d, bias=False)

    def calibrate(self, timeline: Timeline) -> None:
        """Elapsed times are clipped to those seen, so an old window still gets a sound answer."""
        times = timeline.times[timeline.parts == TRAIN] / clock.HOUR
        follows = timeline.earlier[timeline.parts == TRAIN][1:] > 0
        if follows.any():
            self.max_idle.fill_(np.quantile(np.diff(times)[follows], 0.99))
            self.max_age.fill_(np.ptp(times))

    def forward(
        self,
        context: Any,  # either task's
        own_vectors: Tensor,  # (B, S, d)
        own_squared_km: Tensor,  # (B, S)
        extra_features: tuple[Tensor, ...],  # each (B, N)
        event_embeddings: Tensor,  # (B, N, e) such as of each event's hour
    ) -> HistoryEncoding:
        f = history_features(context, own_squared_km, extra_features, self.max_idle, self.max_age)
        items = self.own_proj(torch.cat([own_vectors, f.own], -1))  # (B, S, e)
        events = at_slots(items, context.visit_slot) + self.event_proj(f.events) + event_embeddings
        item_count = f.own_mask.sum(1, keepdim=True)
        pooled = (f.own_mask[:, None] @ own_vectors)[:, 0] / (item_count + 1).sqrt()  # (B, d)
        recent = self.recent_proj(torch.cat([own_vectors[:, 0], pooled], 1))
        request = self.request_mlp(f.request) + recent
        return HistoryEncoding(f, self.event_out(events.relu()), request, pooled)


class AttentionBlock(nn.Module):
    """CARAN's equation 10 with the request as its one query, and then a feed-forward layer.

    The events are the keys and the values of every head.
    """

    def __init__(self, d: int, e: int, dropout: float) -> None:
        super().__init__()
        self.q_proj = nn.Linear(d, _HEADS * e)
        self.out_proj = nn.Linear((_HEADS + 1) * e, d)
        self.ffn = nn.Sequential(nn.Dropout(dropout), mlp(d, 2 * d, d))
        self.norm = nn.LayerNorm(d)

    def weights(self, history: HistoryEncoding, request: Tensor) -> Tensor:
        """(B, heads, N)"""
        e = history.events.shape[2]
        scores = self.q_proj(request).unflatten(1, (_HEADS, e)) @ history.events.transpose(1, 2)
        return masked_softmax(scores / math.sqrt(e), history.features.event_mask[:, None])

    def forward(self, history: HistoryEncoding, request: Tensor) -> Tensor:
        """The user's state: (B, d)."""
        heads = (self.weights(history, request) @ history.events).flatten(1)  # (B, heads * e)
        latest = history.events[:, 0] * history.features.event_mask[:, :1]  # (B, e)
        x = request + self.out_proj(torch.cat([heads, latest], 1))
        state: Tensor = self.norm(x + self.ffn(x))
        return state


class RepeatScorer(nn.Module):
    def __init__(self, d: int, e: int) -> None:
        super().__init__()
        self.film = nn.Linear(d, 2 * e)  # the state scales and shifts each event
        self.event_logits = nn.Linear(e, _EVENT_LOGITS)
        self.score_in = nn.Linear(_EVENT_LOGITS + OWN_FEATURES + 1 + d, d, bias=False)
        self.score_state = nn.Linear(d, d)
        self.score_out = mlp(d, 32, 1)

    def forward(
        self, history: HistoryEncoding, state: Tensor, query: Tensor, own_vectors: Tensor
    ) -> Tensor:
        """Logits (B, S). `query` (B, d) is the vector by which the other head ranks candidates."""
        scale, shift = self.film(state)[:, None].chunk(2, -1)
        per_event = self.event_logits((history.events * (1 + scale) + shift).relu())  # (B, N, L)
        # A log-sum-exp over each item's events.
        per_item = (history.features.membership @ per_event.clamp(max=20).exp() + 1e-3).log()
        product, dot = own_vectors * query[:, None], own_vectors @ query[..., None]
        x = self.score_in(torch.cat([per_item / 2, history.features.own, dot, product], -1))
        x = x + self.score_state(state)[:, None]  # (B, S, d)
        logits: Tensor = per_item[..., 0] + self.score_out(x.relu())[..., 0]
        return logits


class RepeatHead(nn.Module):
    """A model calls the parts in turn, because it adds its own context between them."""

    def __init__(self, d: int, e: int, extra_features: type[NamedTuple], dropout: float) -> None:
        super().__init__()
        self.encoder = HistoryEncoder(d, e, extra_features)
        self.attn = AttentionBlock(d, e, dropout)
        self.scorer = RepeatScorer(d, e)
