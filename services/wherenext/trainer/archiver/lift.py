"""How much higher a trial's hit rate is than the live model's, and how sure that is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_Z_95 = 1.96


def lift(on_trial: Sequence[float], on_live: Sequence[float]) -> dict[str, Any]:
    """From each user's own rate. Users are what is randomised, and one's lists are not independent.

    For the 95% interval, each side gains a user with no hits and one with only hits (Agresti and
    Caffo's adjustment). Without them it is far too narrow where users or hits are few.
    """
    trial, live = (np.array([*rates, 0, 1]) for rates in (on_trial, on_live))
    centre = trial.mean() - live.mean()
    margin = _Z_95 * np.sqrt(trial.var(ddof=1) / len(trial) + live.var(ddof=1) / len(live))
    return {
        "trial": {"users": len(on_trial), "rate": float(np.mean(on_trial))},
        "live": {"users": len(on_live), "rate": float(np.mean(on_live))},
        "lift": float(np.mean(on_trial) - np.mean(on_live)),
        "low": float(max(centre - margin, -1)),
        "high": float(min(centre + margin, 1)),
    }
