"""Whether a candidate's ranks are good enough beside its rivals', on the same labels."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.models.training.metrics import METRICS, estimate, mean_by_user

CANDIDATE, LIVE = "candidate", "live"


class Comparison(NamedTuple):
    figures: dict[str, Any]  # for the decision
    may_be_worse_than: list[str]


def compare(ranks: dict[str, Ints], users: Ints, tolerance: float, shortfall: float) -> Comparison:
    """`ranks` has the candidate's and the baselines', and the live model's if there is one.

    Users weigh equally. A rival stops the candidate unless the 95% interval of the candidate's
    lead is above -tolerance. Against the live model, its `shortfall` comes off the tolerance.
    """
    scores = {name: mean_by_user(METRICS["mrr@10"](each), users) for name, each in ranks.items()}
    own = scores[CANDIDATE]
    leads = {
        name: estimate(_leads(own, theirs), np.arange(len(own)))
        for name, theirs in scores.items()
        if name != CANDIDATE
    }
    allowed = dict.fromkeys(leads, tolerance)
    # With a limit, so that a far better candidate always wins.
    allowed[LIVE] = max(tolerance - shortfall, -tolerance)
    figures = {
        "labels": len(users),
        "users": len(own),
        "tolerance": tolerance,
        "shortfall": shortfall,
        "mrr@10": {name: float(each.mean()) for name, each in scores.items()},
        "lead": {name: asdict(lead) for name, lead in leads.items()},
    }
    return Comparison(figures, [name for name in leads if leads[name].low < -allowed[name]])


def _leads(own: Floats, theirs: Floats) -> Floats:
    """By user. The most extreme on each side counts as the next does, so no one user decides."""
    by_user = own - theirs
    if len(by_user) < 3:
        return by_user
    ordered = np.sort(by_user)
    return by_user.clip(ordered[1], ordered[-2])
