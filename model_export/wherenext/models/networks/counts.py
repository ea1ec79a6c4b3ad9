"""The counts that the baselines of both tasks are made of.

Their vectors are an item's popularity and its number in the vocabulary.
"""

import math

import numpy as np
import torch
from torch import Tensor

from wherenext.common.arrays import Ints
from wherenext.models.networks.layers import membership
from wherenext.ranking.recommend.inputs import RecommendChoices, RecommendContext
from wherenext.ranking.suggest.inputs import SuggestChoices, SuggestContext

AnyContext = RecommendContext[Tensor] | SuggestContext[Tensor]
AnyChoices = RecommendChoices[Tensor] | SuggestChoices[Tensor]
_SUCCESSORS = 32


def popularity_and_number(user_count: Tensor, numbers: Tensor) -> Tensor:
    spread = (numbers.double() * 0.6180339887 % 1).float()  # an arbitrary tie-break
    return torch.stack([user_count + spread / 2 + 0.01, numbers.float()], 1)


def column(choices: AnyChoices, index: int) -> Tensor:
    """One entry of every choice's vector: (B, S + C)."""
    own = choices.own_vector[..., index]
    return torch.cat([own, choices.candidate_vector[..., index].expand(own.shape[0], -1)], 1)


def weighted_counts(context: AnyContext, choices: AnyChoices, weights: Tensor) -> Tensor:
    """Each own item's sum of its events' weights, with popularity to break ties: (B, S + C)."""
    member = membership(context.visit_real, context.visit_slot, context.own_row.shape[1])
    user_count, own = column(choices, 0), (member @ weights[..., None])[..., 0]
    rest = torch.zeros_like(user_count[:, own.shape[1] :])
    return torch.cat([own, rest], 1) + 1e-4 * user_count / (user_count + 100)


def ranks(context: AnyContext) -> Tensor:
    return torch.ones_like(context.visit_age).cumsum(1) - 1


def decayed_by_hour(context: AnyContext) -> Tensor:
    hour_match = ((context.hour[:, None] - context.visit_hour) * (math.pi / 12)).cos().exp()
    return torch.exp(math.log(0.95) * ranks(context)) * hour_match


class TransitionCounts(torch.nn.Module):
    """For each item, the shares of what most often came next in training."""

    items: Tensor
    shares: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("items", torch.zeros(count, _SUCCESSORS))
        self.register_buffer("shares", torch.zeros(count, _SUCCESSORS))

    def count(self, before: Ints, after: Ints) -> None:
        known = (before > 0) & (after > 0)
        (first, then), counts = np.unique([before[known], after[known]], axis=1, return_counts=True)
        order = np.lexsort((-counts, first))
        first, then, counts = first[order], then[order], counts[order]
        rank = np.arange(len(first)) - first.searchsorted(first)
        shares, kept = counts / np.bincount(first, counts)[first], rank < _SUCCESSORS
        self.items[first[kept], rank[kept]] = torch.from_numpy(then[kept]).to(self.items)
        self.shares[first[kept], rank[kept]] = torch.from_numpy(shares[kept]).to(self.shares)

    def forward(self, choices: AnyChoices) -> Tensor:
        numbers = column(choices, 1)
        current = numbers[:, 0].long()
        follows = (self.items[current][..., None] == numbers[:, None]).float()
        return (self.shares[current][:, None] @ follows)[:, 0]
