"""Small pieces that several models use."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def embedding(count: int, width: int, spread: float = 0.02) -> nn.Embedding:
    table = nn.Embedding(count, width)
    nn.init.normal_(table.weight, std=spread)
    return table


def id_dropout(ids: Tensor, share: float, training: bool) -> Tensor:
    """Swaps some ids for 0, which teaches a model to cope with things newer than itself."""
    return ids * (torch.rand(ids.shape, device=ids.device) >= share) if training else ids


def masked_softmax(scores: Tensor, real: Tensor) -> Tensor:
    """All zeros where nothing is real. `real` holds 0 and 1."""
    return (scores + (real - 1) * 1e4).softmax(-1) * real


def log_hours(hours: Tensor) -> Tensor:
    return (hours + 0.02).log() / 3


def log_km(squared: Tensor) -> Tensor:
    return (squared.clamp(max=50**2) + 0.05**2).log() / 4


def earlier(values: Tensor) -> Tensor:
    """For each event of (B, N), the value of the one before it; 0 past the oldest."""
    return torch.cat([values, values[:, :1] * 0], 1)[:, 1:]  # CUDA's Pad takes no integers


def squared_km(a: Tensor, b: Tensor) -> Tensor:
    """Between every point of a (B, m, 3) and of b (B or 1, n, 3): (B, m, n).

    Points lie on one sphere, so this is one product. It needs float64: in float32 the
    subtraction would lose everything under two kilometres.
    """
    twice = 2 * a
    return ((twice * a).sum(2, keepdim=True) - per_group(twice, b)).float().relu()


def per_group(a: Tensor, b: Tensor) -> Tensor:
    """a (B, m, d) times b (G, n, d), transposed, as one matrix product where G is 1: (B, m, n)."""
    product = a.reshape(b.shape[0], -1, a.shape[2]) @ b.transpose(1, 2)
    return product.reshape(a.shape[0], a.shape[1], b.shape[1])


def at_slots(own: Tensor, slots: Tensor) -> Tensor:
    """Spreads values of the own items (B, S, k) over the events (B, N): (B, N, k)."""
    flat = slots + torch.arange(own.shape[0], device=own.device)[:, None] * own.shape[1]
    return F.embedding(flat, own.reshape(-1, own.shape[2]))


def membership(real: Tensor, slots: Tensor, count: int) -> Tensor:
    """1 where an event (B, N) belongs to each of `count` own items: (B, S, N)."""
    own = torch.arange(count, device=slots.device)
    return (torch.where(real, slots, -1).int()[:, None] == own.int()[:, None]).float()


def positional_encoding(positions: int, width: int) -> Tensor:
    """Equation 6: (positions, width)."""
    angles = torch.arange(1, positions + 1)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
