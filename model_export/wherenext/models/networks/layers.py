"""Small pieces that several models use."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def embedding(count: int, width: int, std: float = 0.02) -> nn.Embedding:
    table = nn.Embedding(count, width)
    nn.init.normal_(table.weight, std=std)
    return table


def id_dropout(ids: Tensor, share: float, training: bool) -> Tensor:
    """Replaces some ids with 0, the unknown id, so that the model learns to handle new ones."""
    return ids * (torch.rand(ids.shape, device=ids.device) >= share) if training else ids


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """`mask` is 0 for padding and otherwise 1. A line that is all padding gives zeros."""
    return (scores + (mask - 1) * 1e4).softmax(-1) * mask


def log_hours(hours: Tensor) -> Tensor:
    """Scaled so that a minute to a year spans about -1 to 3."""
    return (hours + 0.02).log() / 3


def log_km(squared: Tensor) -> Tensor:
    """From squared kilometres. It levels off below 50 m, and stops at 50 km."""
    return (squared.clamp(max=50**2) + 0.05**2).log() / 4


def previous(values: Tensor) -> Tensor:
    """For each event of (B, N), the value of the one before it; 0 past the oldest."""
    return torch.cat([values, values[:, :1] * 0], 1)[:, 1:]  # CUDA's Pad takes no integers


def squared_km(a: Tensor, b: Tensor) -> Tensor:
    """Between every point of a (B, m, 3) and of b (B or 1, n, 3): (B, m, n).

    Points lie on one sphere, so this is one product. It needs float64: in float32 the
    subtraction would lose everything under two kilometres.
    """
    twice = 2 * a
    return ((twice * a).sum(2, keepdim=True) - grouped_matmul(twice, b)).float().relu()


def grouped_matmul(a: Tensor, b: Tensor) -> Tensor:
    """a (B, m, d) times b (G, n, d), transposed, as one matrix product where G is 1: (B, m, n)."""
    product = a.reshape(b.shape[0], -1, a.shape[2]) @ b.transpose(1, 2)
    return product.reshape(a.shape[0], a.shape[1], b.shape[1])


def at_slots(own: Tensor, slots: Tensor) -> Tensor:
    """Spreads values of the own items (B, S, k) over the events (B, N): (B, N, k)."""
    flat = slots + torch.arange(own.shape[0], device=own.device)[:, None] * own.shape[1]
    return F.embedding(flat, own.reshape(-1, own.shape[2]))


def membership(mask: Tensor, slots: Tensor, count: int) -> Tensor:
    """1 where an event (B, N) belongs to each of `count` own items: (B, S, N)."""
    own = torch.arange(count, device=slots.device)
    return (torch.where(mask, slots, -1).int()[:, None] == own.int()[:, None]).float()


def stack_features(features: Sequence[Tensor]) -> Tensor:
    """F features, each (B, N), as (B, N, F)."""
    # In ONNX Runtime this is several times faster than stacking along the last axis.
    return torch.stack(tuple(features), 1).transpose(1, 2)


def feature_count(*groups: type[NamedTuple]) -> int:
    return sum(len(group._fields) for group in groups)


def positional_encoding(positions: int, width: int) -> Tensor:
    """The Transformer's sinusoids, which are CARAN's equation 6: (positions, width)."""
    angles = torch.arange(1, positions + 1)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
