"""The part of `caran` that reads the crowd. ranking.recommend.crowd_inputs names the shapes.

Every candidate gets terms that are linear in the crowd's features, which is cheap. The best few,
and the user's own places, then get a second look from a small network.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wherenext.models.networks.history_features import OWN_FEATURES
from wherenext.models.networks.layers import (
    feature_count,
    grouped_matmul,
    log_hours,
    stack_features,
)
from wherenext.ranking.base import REFUSED
from wherenext.ranking.crowd_summaries import HALF_LIVES, HEATS, RHYTHMS, TRAITS
from wherenext.ranking.recommend.crowd_inputs import CrowdChoices

_CROWD_FEATURES = HEATS + TRAITS + 2  # see `_described`
_HIDDEN = 32
_YEAR = 24.0 * 365  # in hours


class Scored(NamedTuple):
    """The candidates without the crowd: their logits, and three of the terms. Each is (B, C)."""

    logits: Tensor
    dot: Tensor
    log_distance: Tensor
    anchor_affinity: Tensor


class AtPlaces(NamedTuple):
    """The crowd at n places, as of its latest event anywhere."""

    quiet: Tensor  # (G, n, 1) hours
    heat: Tensor  # (G, n, HEATS) in logs
    traits: Tensor  # (G, n, TRAITS)


class Gates(NamedTuple):
    """How much this user, now, cares about each feature: (B, 1, features)."""

    heat: Tensor
    traits: Tensor


class CandidateFeatures(NamedTuple):
    """(B, K)"""

    dot: Tensor
    log_distance: Tensor
    anchor_affinity: Tensor
    is_next_door: Tensor
    is_a_short_walk: Tensor


class SecondLook(nn.Module):
    """Corrections (B, n) to a few choices' logits, from their features and the user's state."""

    def __init__(self, features: int, d: int) -> None:
        super().__init__()
        self.feature_proj = nn.Linear(features, _HIDDEN, bias=False)
        self.state_proj = nn.Linear(d, _HIDDEN)
        self.out_proj = _starting_at_zero(nn.Linear(d, _HIDDEN))

    def forward(self, features: list[Tensor], state: Tensor) -> Tensor:
        hidden = self.feature_proj(torch.cat(features, 2)) + self.state_proj(state)[:, None]
        corrections: Tensor = (hidden.relu() @ self.out_proj(state)[..., None])[..., 0] / 4
        return corrections


class CrowdHead(nn.Module):
    rates: Tensor

    def __init__(self, d: int, shortlist: int) -> None:
        super().__init__()
        self.shortlist = shortlist
        self.register_buffer("rates", -math.log(2) / torch.tensor([HALF_LIVES * 2]))
        self.lead_proj = nn.Linear(1, d, bias=False)
        self.gate_proj = _starting_at_zero(nn.Linear(d, HEATS + TRAITS))
        # Turns the time asked about into the rhythms that suit it: later ones, if it is untimed.
        self.rhythm_proj = _starting_at_zero(nn.Linear(d, RHYTHMS * RHYTHMS))
        self.rhythm_proj.bias.data += torch.eye(RHYTHMS).flatten() / 2
        self.own_look = SecondLook(_CROWD_FEATURES + OWN_FEATURES + 1, d)
        self.candidate_look = SecondLook(_CROWD_FEATURES + feature_count(CandidateFeatures), d)

    def staleness(self, choices: Any) -> Tensor:
        """Tells the request how old the crowd will be at the time asked about: (B, d)."""
        embedded: Tensor = self.lead_proj(log_hours(choices.lead.clamp(max=48))[:, None]) / 4
        return embedded

    def forward(
        self,
        choices: CrowdChoices[Tensor],
        state: Tensor,  # (B, d)
        own: Tensor,  # (B, S) logits
        own_features: Tensor,  # (B, S, OWN_FEATURES)
        candidates: Scored,
    ) -> Tensor:
        """Logits: (B, S + C)."""
        gates, count = self._gates(state, choices), own.shape[1]
        at_own = self._at_places(choices.own_quiet, choices.own_heat, choices.own_traits)
        so_far = own[..., None].clamp(min=-20) / 5
        features = [*_described(gates, at_own), own_features, so_far]
        own = own + self.own_look(features, state)

        places = self._at_places(
            choices.candidate_quiet, choices.candidate_heat, choices.candidate_traits
        )
        terms = grouped_matmul(gates.heat, places.heat)
        logits = candidates.logits + (terms + grouped_matmul(gates.traits, places.traits))[:, 0]
        columns, is_real = _best(logits.detach(), choices.allowed[:, count:], self.shortlist)
        features = _shortlisted(columns, gates, places, candidates)
        logits = logits.scatter_add(1, columns, self.candidate_look(features, state) * is_real)
        return torch.cat([own, logits], 1)

    def _gates(self, state: Tensor, choices: CrowdChoices[Tensor]) -> Gates:
        gates = self.gate_proj(state)[:, None] / 4
        heat, traits = gates.split([HEATS, TRAITS], 2)
        rhythms = choices.waves[:, None] @ self.rhythm_proj(state).unflatten(1, (RHYTHMS, RHYTHMS))
        # The constant is where the gates start.
        return Gates(heat + 0.05, traits + F.pad(rhythms, (TRAITS - RHYTHMS, 0)))

    def _at_places(self, quiet: Tensor, heat: Tensor, traits: Tensor) -> AtPlaces:
        quiet = quiet[..., None]
        faded = (quiet @ self.rates).clamp_(min=-20).exp_().mul_(heat)  # in place: it is large
        return AtPlaces(quiet, faded.mul_(3).add_(1).log_(), traits)


def _best(logits: Tensor, allowed: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The columns (B, k) of the best that are allowed, and 0 for each that only fills a gap."""
    padded = F.pad(torch.where(allowed, logits, REFUSED), (0, k), value=REFUSED)
    best, columns = padded.topk(k, sorted=False)
    is_real = best > REFUSED / 2
    return columns * is_real.long(), is_real.float()


def _shortlisted(
    columns: Tensor, gates: Gates, places: AtPlaces, candidates: Scored
) -> list[Tensor]:
    """The features of those candidates."""
    # The groups are counted from a tensor, because the exporter takes G for B in every shape.
    groups = (places.quiet[:, 0] * 0 + 1).cumsum(0).long() - 1  # (G, 1)
    lines = groups * candidates.logits.shape[1] + columns
    places = AtPlaces(*(F.embedding(lines, each.reshape(-1, each.shape[2])) for each in places))
    dot, log_distance, affinity = (each.gather(1, columns) for each in candidates[1:])
    features = CandidateFeatures(
        dot=dot / 2,
        log_distance=log_distance,
        anchor_affinity=affinity / 2,
        is_next_door=(-8 * log_distance - 12).exp(),
        is_a_short_walk=(-4 * (log_distance + 0.7).square()).exp(),
    )
    return [*_described(gates, places), stack_features(features)]


def _described(gates: Gates, places: AtPlaces) -> list[Tensor]:
    """Of n places for each request: (B, n, _CROWD_FEATURES) in all."""
    log_quiet = log_hours(places.quiet.clamp(max=_YEAR))
    suits_request = places.traits @ gates.traits.transpose(1, 2)
    return [places.heat / 2, places.traits, log_quiet, suits_request]


def _starting_at_zero(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
