"""Whether a candidate's ranks are good enough beside its rivals', on the same labels.

A candidate may be a little worse than the live model. So that those losses do not add up, it is
also compared with the *reference*: the last winner that was clearly better than the reference
before it. When that bundle is pruned, the live one takes its place, and its *shortfall*, which is
how far it was measured to be behind, comes off the tolerance.
"""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.models.training.metrics import METRICS, estimate, mean_by_user
from wherenext.registry.deployment import Deployment

CANDIDATE, LIVE, REFERENCE = "candidate", "live", "reference"


class Comparison(NamedTuple):
    figures: dict[str, Any]  # for the decision
    may_be_worse_than: list[str]


def compare(ranks: dict[str, Ints], users: Ints, state: Deployment, tolerance: float) -> Comparison:
    """`ranks` has the candidate's and the baselines', and those of `state`'s bundles that open.

    Users weigh equally. A rival stops the candidate unless the 95% interval of the candidate's
    lead is above -tolerance.
    """
    scores = {name: mean_by_user(METRICS["mrr@10"](each), users) for name, each in ranks.items()}
    own = scores[CANDIDATE]
    leads = {
        name: estimate(_leads(own, theirs), np.arange(len(own)))
        for name, theirs in scores.items()
        if name != CANDIDATE
    }
    allowed = dict.fromkeys(leads, tolerance)
    figures = {
        "labels": len(users),
        "users": len(own),
        "tolerance": tolerance,
        "mrr@10": {name: float(each.mean()) for name, each in scores.items()},
        "lead": {name: asdict(lead) for name, lead in leads.items()},
    }
    name, version = (REFERENCE, state.reference) if REFERENCE in ranks else (LIVE, state.live)
    if name in ranks:
        shortfall = state.shortfall(version)
        allowed[name] -= shortfall
        figures["reference"] = {
            "version": version,
            "shortfall": shortfall,
            "is_beaten": leads[name].low > 0,
        }
        figures["shortfall"] = {
            other: shortfall - float(_leads(scores[other], scores[name]).mean())
            for other in (CANDIDATE, LIVE)
            if other in ranks and other != name
        }
    return Comparison(figures, [name for name in leads if leads[name].low < -allowed[name]])


def _leads(own: Floats, theirs: Floats) -> Floats:
    """By user. The most extreme on each side counts as the next does, so no one user decides."""
    by_user = own - theirs
    if len(by_user) < 3:
        return by_user
    ordered = np.sort(by_user)
    return by_user.clip(ordered[1], ordered[-2])
