"""Ranking metrics, with bootstrap intervals over users."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wherenext.common.arrays import Bools, Floats, Ints
from wherenext.errors import WherenextError

DEPTH = 10
MISS = DEPTH + 1
_RESAMPLES = 1000

METRICS: dict[str, Callable[[Ints], Floats]] = {
    "recall@1": lambda ranks: (ranks <= 1) / 1,
    "recall@5": lambda ranks: (ranks <= 5) / 1,
    "recall@10": lambda ranks: (ranks <= DEPTH) / 1,
    "mrr@10": lambda ranks: (ranks <= DEPTH) / ranks,
    "ndcg@10": lambda ranks: (ranks <= DEPTH) / np.log2(ranks + 1),
}


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float  # the 95% interval
    high: float


def rank_among(is_label: Bools, scores: Floats) -> Ints:
    """From lists of DEPTH + 1 entries. A tie counts against the model."""
    if not np.isfinite(scores).all():
        raise WherenextError("the model gave a score that is not finite")
    label_scores = np.where(is_label, scores, -np.inf).max(1, keepdims=True)
    return np.where(is_label.any(1), (scores >= label_scores).sum(1), MISS)


def mean_reciprocal_rank(ranks: Ints) -> float:
    return float(METRICS["mrr@10"](ranks).mean()) if len(ranks) else 0.0


def mean_by_user(values: Floats, users: Ints) -> Floats:
    users = np.unique(users, return_inverse=True)[1]
    return np.bincount(users, values) / np.bincount(users)


def estimate(values: Floats, users: Ints) -> Estimate:
    """Resamples whole users, because one user's labels are not independent."""
    users = np.unique(users, return_inverse=True)[1]
    sums, counts = np.bincount(users, values), np.bincount(users)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    means = [sums[drawn].sum() / counts[drawn].sum() for drawn in draws]
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(float(values.mean()), float(low), float(high))
