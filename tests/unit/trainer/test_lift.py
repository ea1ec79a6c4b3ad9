"""Simulated trials, in which users differ widely in how often they ask and how often they hit.

`python -m tests.unit.trainer.test_lift` prints each one's coverage.
"""

import numpy as np
import pytest

from wherenext.trainer.archiver.lift import lift

# Users on trial and on live, and each side's true hit rate.
TRIALS = [
    (5, 45, 0.6, 0.6),
    (20, 180, 0.03, 0.02),
    (100, 900, 0.02, 0.02),
    (100, 900, 0.65, 0.6),
    (1000, 1000, 0.1, 0.12),
]


def coverage(trial_users, live_users, trial_rate, live_rate, runs):
    random = np.random.default_rng(0)

    def rates(users, mean):
        lists = np.ceil(random.lognormal(1, 1.5, users)).astype(int)
        return (
            random.binomial(lists, random.beta(3 * mean, 3 * (1 - mean), users)) / lists
        ).tolist()

    found = [
        lift(rates(trial_users, trial_rate), rates(live_users, live_rate)) for _ in range(runs)
    ]
    assert all(each["low"] <= each["lift"] <= each["high"] for each in found)
    return np.mean([each["low"] <= trial_rate - live_rate <= each["high"] for each in found])


@pytest.mark.parametrize("trial", TRIALS)
def test_the_interval_covers_the_true_lift_and_is_no_wider_than_it_must_be(trial):
    has_plenty = trial[0] * trial[2] > 50
    assert 0.93 <= coverage(*trial, runs=600) <= (0.97 if has_plenty else 1)


if __name__ == "__main__":
    for each in TRIALS:
        print(each, f"{coverage(*each, runs=10_000):.3f}")
