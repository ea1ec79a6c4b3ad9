"""The promotion check, day after day, on simulated ranks. Run it for docs/training.md's table."""

from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from wherenext.common.console import print_table
from wherenext.models.training.metrics import MISS, Estimate
from wherenext.registry.deployment import Decision
from wherenext.trainer import comparison
from wherenext.trainer.comparison import CANDIDATE, LIVE, compare
from wherenext.trainer.drift import Drift

TOLERANCE, START, BASELINE, YEAR = 0.02, 0.5, 0.3, 365


class System(NamedTuple):
    users: int
    labels_each: int
    disagreement: float  # the share of the labels on which a model has its own luck


LARGE, SMALL, NOISY = System(1000, 4, 0.04), System(250, 4, 0.04), System(30, 17, 0.2)


def normal_interval(values, _users):
    """What the bootstrap gives, a hundred times as fast."""
    mean, error = values.mean(), values.std() / len(values) ** 0.5
    return Estimate(float(mean), float(mean - 1.96 * error), float(mean + 1.96 * error))


@patch.object(comparison, "estimate", normal_interval)
def simulate(qualities, system, seed, harder=0.0, ageing=0.0):
    """A candidate a day, with that true MRR. Returns the day on which each day's live model won.

    `harder` is what every model but the baseline loses on each day. `ageing` is what the live
    model loses for each day of its age.
    """
    random, drift, live_days = np.random.default_rng(seed), Drift(), [0]
    owners = np.arange(system.users).repeat(system.labels_each)
    harder = np.broadcast_to(harder, len(qualities))

    def ranks_of(quality, disagreement, shared):
        own, choice = random.random((2, len(owners)))
        return np.where(np.where(choice < disagreement, own, shared) < quality, 1, MISS)

    for day in range(1, len(qualities)):
        live, shared = live_days[-1], random.random(len(owners))
        aged = qualities[live] - ageing * (day - live)
        ranks = {
            CANDIDATE: ranks_of(qualities[day] - harder[day], system.disagreement, shared),
            LIVE: ranks_of(aged - harder[day], system.disagreement, shared),
            "counting": ranks_of(BASELINE, 0.25, shared),
        }
        figures, losses = compare(ranks, owners, TOLERANCE, drift.shortfall)
        drift = drift.after(Decision(action="held back" if losses else "won", figures=figures))
        live_days.append(live if losses else day)
    return np.array(live_days)


def worst_loss(qualities, live_days):
    """The most that a live model was ever behind an earlier one."""
    live = np.asarray(qualities)[live_days]
    return (np.maximum.accumulate(live) - live).max()


def longest_wait(live_days):
    return (np.arange(len(live_days)) - live_days).max()


def main(seeds=range(10)):
    days = np.arange(5 * YEAR)
    equal = np.full(len(days), START)

    def loss(qualities, system):
        losses = [worst_loss(qualities, simulate(qualities, system, seed)) for seed in seeds]
        return f"{np.median(losses):.3f} ({max(losses):.3f})"

    def wait(changes, system):
        waits = [longest_wait(simulate(equal, system, seed, **changes)) for seed in seeds]
        return f"{np.median(waits):.0f} ({max(waits)})"

    cases = {
        **{
            f"MRR lost, at {rate:.5f} a day": (loss, START - rate * days)
            for rate in (0.00005, 0.0001, 0.0003, 0.001, 0.01)
        },
        "Days without a win, if equal": (wait, {}),
        "... 0.015 harder at once": (wait, {"harder": 0.015 * (days > YEAR)}),
        "... 0.05 harder at once": (wait, {"harder": 0.05 * (days > YEAR)}),
        "... 0.0001 harder a day": (wait, {"harder": 0.0001 * days}),
        "... and ageing 0.0005 a day": (wait, {"harder": 0.0001 * days, "ageing": 0.0005}),
    }
    systems = (LARGE, SMALL, NOISY)
    print_table(
        ("Five years: median (worst)", *(f"{system.users} users" for system in systems)),
        ((name, *(measure(case, s) for s in systems)) for name, (measure, case) in cases.items()),
    )


if __name__ == "__main__":
    main()
