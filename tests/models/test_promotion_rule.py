"""The promotion check's comparison, day after day, on simulated ranks."""

import numpy as np
import pytest

from wherenext.models.training.metrics import MISS
from wherenext.registry.deployment import Decision, Deployment, deployment_after
from wherenext.trainer.comparison import CANDIDATE, LIVE, REFERENCE, compare

TOLERANCE, START = 0.02, 0.5


def simulate(qualities, seed, users=250, each=4, disagreement=0.04):
    """A candidate a day, with that true MRR. Returns the day on which each day's live model won."""
    random, decisions, live_days = np.random.default_rng(seed), [], []
    owners = np.arange(users).repeat(each)
    for day in range(len(qualities)):
        state, days = deployment_after(decisions), {CANDIDATE: day}
        if state.live:
            days[LIVE] = int(state.live)
            if state.reference != state.live and day - int(state.reference) < 30:  # not yet pruned
                days[REFERENCE] = int(state.reference)
        # Models mostly find the same labels hard, and each has its own luck with the rest.
        shared, ranks = random.random(len(owners)), {}
        for name, trained in days.items():
            own, is_own = random.random(len(owners)), random.random(len(owners)) < disagreement
            ranks[name] = np.where(np.where(is_own, own, shared) < qualities[trained], 1, MISS)
        figures, losses = compare(ranks, owners, state, TOLERANCE)
        action = "held back" if losses else "won"
        decisions.append(
            Decision(action=action, version=str(day), against=state.live, figures=figures)
        )
        live_days.append(int(state.live) if losses else day)
    return np.array(live_days)


@pytest.mark.parametrize(("daily_loss", "seed"), [(0.001, 0), (0.003, 1), (0.01, 2)])
def test_small_losses_do_not_add_up_to_the_tolerance_even_once_the_reference_is_pruned(
    daily_loss, seed
):
    live_days = simulate(START - daily_loss * np.arange(45), seed, users=1000)
    assert daily_loss * live_days.max() <= TOLERANCE


def test_equal_candidates_of_a_small_and_noisy_system_are_promoted_all_year():
    live_days = simulate([START] * 365, seed=0, users=30, each=17)
    assert len(set(live_days)) > 150 and (np.arange(365) - live_days).max() < 14


def test_a_gain_is_not_given_back_in_small_steps():
    live_days = simulate([START, *(START + 0.1 - 0.005 * np.arange(15))], seed=0, users=1000)
    assert 1 <= live_days[-1] <= 1 + TOLERANCE / 0.005


def test_promotion_resumes_when_candidates_recover():
    live_days = simulate([*(START - 0.003 * np.arange(35)), *[START] * 3], seed=0, users=1000)
    assert live_days[34] < 10 and live_days[-1] >= 35


@pytest.mark.parametrize("is_for_the_candidate", [True, False])
def test_one_user_neither_passes_nor_stops_a_candidate(is_for_the_candidate):
    users = np.append(np.arange(20).repeat(25), [20] * 2500)
    for rank, stopped_by in ((4, []), (5, ["markov"])):  # for everyone else; the rival's is 4
        flooded = (1, MISS) if is_for_the_candidate else (MISS, 1)
        ranks = {
            CANDIDATE: np.where(users == 20, flooded[0], rank),
            "markov": np.where(users == 20, flooded[1], 4),
        }
        assert compare(ranks, users, Deployment(), TOLERANCE).may_be_worse_than == stopped_by


def won(version, against, **figures):
    return Decision(action="won", version=version, against=against, figures=figures)


def test_a_win_of_an_earlier_release_and_a_persons_choice_each_start_a_new_reference():
    kept = {"reference": {"version": "b", "is_beaten": False}, "shortfall": {CANDIDATE: 0.01}}
    decisions = [won("a", ""), won("b", "a", labels=500), won("c", "b", **kept)]
    assert deployment_after(decisions[:2]).reference == "b"
    state = deployment_after(decisions)
    assert (state.live, state.reference, state.shortfall("c")) == ("c", "b", 0.01)
    for action, version in (("promoted", "c"), ("trained", "d"), ("rolled back", "a")):
        state = deployment_after([*decisions, Decision(action=action, version=version)])
        assert (state.reference, state.shortfall(version)) == (version, 0)
