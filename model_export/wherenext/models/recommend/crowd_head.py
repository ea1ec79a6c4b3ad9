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
    mlp,
    stack_features,
)
from wherenext.ranking.base import REFUSED
from wherenext.ranking.crowd_summaries import HALF_LIVES, HEATS, RHYTHMS, TRAITS
from wherenext.ranking.recommend.crowd_inputs import CrowdChoices

_CHANNELS = 2  # of peers' votes: for where they go, and for where they have just gone or go next
_CROWD_FEATURES = HEATS + TRAITS + 2 + _CHANNELS  # see `_described`
_HIDDEN = 32
_YEAR, _WEEK, _OUTING = 24.0 * 365, 24.0 * 7, 3.0  # in hours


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
    votes: Tensor


class PeerFeatures(NamedTuple):
    """(B, Q)"""

    log_overlap: Tensor
    log_place_count: Tensor
    relative_overlap: Tensor
    log_since_here: Tensor  # since they came to the user's latest place


class VoteWeights(NamedTuple):
    """What a peer gives to a place that they went to at such a time: (B, Q, 1)."""

    ever: Tensor
    this_week: Tensor
    just_now: Tensor
    next_after_here: Tensor


class CandidateFeatures(NamedTuple):
    """(B, K)"""

    dot: Tensor
    log_distance: Tensor
    anchor_affinity: Tensor
    is_next_door: Tensor
    is_a_short_walk: Tensor


class PeerVotes(nn.Module):
    def __init__(self, delay_hours: float) -> None:
        super().__init__()
        self.delay_hours = delay_hours
        self.weight_mlp = mlp(feature_count(PeerFeatures), 16, feature_count(VoteWeights))

    def forward(self, choices: CrowdChoices[Tensor]) -> Tensor:
        """Each choice's votes, in logs: (B, _CHANNELS, S + C)."""
        age, overlap = choices.peer_age.clamp(max=_YEAR), choices.peer_overlap
        is_here = (choices.peer_column == 0).float()
        since_here = ((age - 2 * _YEAR) * is_here).sum(2, keepdim=True) + 2 * _YEAR  # (B, Q, 1)
        share = overlap * overlap
        share = share / (share.sum(1, keepdim=True) + 0.01)
        features = PeerFeatures(
            log_overlap=(overlap + 0.01).log() / 2,
            log_place_count=choices.peer_place_count.log1p() / 2,
            relative_overlap=share.sqrt(),
            log_since_here=log_hours(since_here[..., 0].relu()),
        )
        learnt = self.weight_mlp(stack_features(features)).clamp(max=5).exp()
        weights = VoteWeights(*(learnt * 20 * share[..., None]).chunk(learnt.shape[2], 2))

        went_next = (age < since_here).float() * _faded((since_here - age).abs(), _OUTING)
        lasting = weights.ever + weights.this_week * _faded(age, _WEEK)
        passing = weights.just_now * _faded(age, _OUTING) + weights.next_after_here * went_next
        votes = torch.stack([lasting, passing], 1)  # (B, _CHANNELS, Q, L)
        if self.delay_hours:
            votes = votes * (age >= self.delay_hours).float()[:, None]
        columns = choices.peer_column.flatten(1)[:, None].expand(-1, _CHANNELS, -1)
        ones = votes.new_ones(votes.shape[0], _CHANNELS, choices.allowed.shape[1] + 1)
        return ones.scatter_add(2, columns, votes.flatten(2)).log()[..., :-1]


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

    def __init__(self, d: int, shortlist: int, has_peers: bool, peer_delay_hours: float) -> None:
        super().__init__()
        self.shortlist = shortlist
        self.register_buffer("rates", -math.log(2) / torch.tensor([HALF_LIVES * 2]))
        self.lead_proj = nn.Linear(1, d, bias=False)
        self.gate_proj = _starting_at_zero(nn.Linear(d, HEATS + TRAITS + _CHANNELS))
        # Turns the time asked about into the rhythms that suit it: later ones, if it is untimed.
        self.rhythm_proj = _starting_at_zero(nn.Linear(d, RHYTHMS * RHYTHMS))
        self.rhythm_proj.bias.data += torch.eye(RHYTHMS).flatten() / 2
        self.peer_votes = PeerVotes(peer_delay_hours if has_peers else 2 * _YEAR)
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
        gates, votes, count = self._gates(state, choices), self.peer_votes(choices), own.shape[1]
        at_own = self._at_places(choices.own_quiet, choices.own_heat, choices.own_traits)
        so_far = own[..., None].clamp(min=-20) / 5
        features = [*_described(gates, at_own, votes[..., :count]), own_features, so_far]
        own = own + self.own_look(features, state)

        votes = votes[..., count:]
        places = self._at_places(
            choices.candidate_quiet, choices.candidate_heat, choices.candidate_traits
        )
        terms = grouped_matmul(gates.heat, places.heat) + gates.votes @ votes
        logits = candidates.logits + (terms + grouped_matmul(gates.traits, places.traits))[:, 0]
        columns, is_real = _best(logits.detach(), choices.allowed[:, count:], self.shortlist)
        features = _shortlisted(columns, gates, places, votes, candidates)
        logits = logits.scatter_add(1, columns, self.candidate_look(features, state) * is_real)
        return torch.cat([own, logits], 1)

    def _gates(self, state: Tensor, choices: CrowdChoices[Tensor]) -> Gates:
        gates = self.gate_proj(state)[:, None] / 4
        heat, traits, votes = gates.split([HEATS, TRAITS, _CHANNELS], 2)
        rhythms = choices.waves[:, None] @ self.rhythm_proj(state).unflatten(1, (RHYTHMS, RHYTHMS))
        # The constants are where the gates start.
        return Gates(heat + 0.05, traits + F.pad(rhythms, (TRAITS - RHYTHMS, 0)), votes + 0.3)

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
    columns: Tensor, gates: Gates, places: AtPlaces, votes: Tensor, candidates: Scored
) -> list[Tensor]:
    """The features of those candidates."""
    # The groups are counted from a tensor, because the exporter takes G for B in every shape.
    groups = (places.quiet[:, 0] * 0 + 1).cumsum(0).long() - 1  # (G, 1)
    lines = groups * votes.shape[2] + columns
    places = AtPlaces(*(F.embedding(lines, each.reshape(-1, each.shape[2])) for each in places))
    votes = votes.gather(2, columns[:, None].expand(-1, _CHANNELS, -1))
    dot, log_distance, affinity = (each.gather(1, columns) for each in candidates[1:])
    features = CandidateFeatures(
        dot=dot / 2,
        log_distance=log_distance,
        anchor_affinity=affinity / 2,
        is_next_door=(-8 * log_distance - 12).exp(),
        is_a_short_walk=(-4 * (log_distance + 0.7).square()).exp(),
    )
    return [*_described(gates, places, votes), stack_features(features)]


def _described(gates: Gates, places: AtPlaces, votes: Tensor) -> list[Tensor]:
    """Of n places for each request: (B, n, _CROWD_FEATURES) in all."""
    log_quiet = log_hours(places.quiet.clamp(max=_YEAR))
    suits_request = places.traits @ gates.traits.transpose(1, 2)
    return [places.heat / 2, places.traits, log_quiet, suits_request, votes.transpose(1, 2) / 2]


def _faded(hours: Tensor, half_life: float) -> Tensor:
    return (hours * (-math.log(2) / half_life)).clamp(min=-20).exp()


def _starting_at_zero(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
