"""How much of the promotion check's tolerance earlier winners have used up.

A winner may be a little worse than the model that it replaces, and those losses must not add up.
Old bundles are pruned, and a sum of noisy daily losses would wander without limit. So the lasting
measure is the live model's lead over the counting baselines, against the best that it has been.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from wherenext.models.data.targets import CHECK_IN
from wherenext.registry.deployment import Decision
from wherenext.trainer.comparison import CANDIDATE, LIVE

_MEMORY = 30  # checks that the lead is averaged over
_SETTLED_AFTER = 20  # checks; an average of fewer is too noisy to stand as the best
_MIN_WAIT = 20  # checks, before a fall is put down to the data


@dataclass
class Drift:
    target: str = CHECK_IN  # the kind of event that the checks were on
    checks: int = 0
    lead: float = 0  # a moving average of the live model's lead over the best baseline
    best_lead: float = 0
    # What recent winners may have lost. It fades as the average catches up with them.
    recent_loss: float = 0
    fall_began: int = 0  # the last check at which the lead was near its best
    # The lead over the live model of each candidate since it won.
    challengers: list[float] = field(default_factory=list)

    @property
    def shortfall(self) -> float:
        """How far the live model's MRR@10 may be behind that of the best one before it."""
        return self.best_lead - self.lead + self.recent_loss

    def after(self, decision: Decision) -> "Drift":
        """Itself, updated, or a fresh start."""
        if decision.action in ("trained", "promoted", "rolled back"):
            return Drift()  # a person's choice is the new standard
        figures = decision.figures
        # Without "shortfall" it is an earlier release's check, which did not weigh users equally.
        if "shortfall" not in figures or LIVE not in figures["lead"]:
            return self
        if (target := figures.get("target", CHECK_IN)) != self.target:
            return Drift(target).after(decision)  # leads on other labels say nothing of these
        self._measure(figures)
        tolerance, lead = figures["tolerance"], figures["lead"][LIVE]
        margin = lead["mean"] - lead["low"]
        if decision.action != "won":
            self.challengers.append(lead["mean"])
            return Drift() if self._has_data_changed(tolerance, margin) else self
        if lead["low"] > self.shortfall + tolerance / 2:
            return Drift()  # clearly the best yet, which the average would be slow to show
        # A little more than was measured, because a candidate wins more often on a lucky day.
        self.recent_loss = max(self.recent_loss - lead["mean"] + margin / 4, 0)
        self.challengers = []
        return self

    def _measure(self, figures: dict[str, Any]) -> None:
        scores = figures["mrr@10"]
        baseline = max(score for name, score in scores.items() if name not in (CANDIDATE, LIVE))
        self.checks += 1
        self.lead += (scores[LIVE] - baseline - self.lead) / min(self.checks, _MEMORY)
        self.recent_loss *= 1 - 1 / _MEMORY
        if self.checks <= _SETTLED_AFTER or self.lead > self.best_lead:
            self.best_lead = self.lead
        if self.best_lead - self.lead <= figures["tolerance"] / 2:
            self.fall_began = self.checks

    def _has_data_changed(self, tolerance: float, margin: float) -> bool:
        """The lead also falls if the data gets harder or a baseline better.

        Had worsening candidates caused the fall, they would have gone on to drop well behind the
        live model in twice as long. The median ignores the odd model that a person tries.
        """
        waited = len(self.challengers)
        fell_for = self.checks - waited - self.fall_began
        return (
            self.best_lead - self.lead > tolerance
            and waited >= max(2 * fell_for, _MIN_WAIT)
            and median(self.challengers) - margin / waited**0.5 > -tolerance / 4
        )


def drift_after(decisions: Iterable[Decision]) -> Drift:
    drift = Drift()
    for decision in decisions:
        drift = drift.after(decision)
    return drift
