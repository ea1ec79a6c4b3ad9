"""The promotion check's comparison, day after day, on simulated ranks."""

import numpy as np
import pytest

from tests.models.promotion_simulation import (
    LARGE,
    NOISY,
    SMALL,
    START,
    TOLERANCE,
    YEAR,
    longest_wait,
    normal_interval,
    simulate,
    worst_loss,
)
from wherenext.models.training.metrics import MISS, estimate
from wherenext.registry.deployment import Decision
from wherenext.trainer.comparison import CANDIDATE, LIVE, compare
from wherenext.trainer.drift import drift_after

DAYS = np.arange(3 * YEAR)


@pytest.mark.parametrize("daily_loss", [0.00005, 0.0001, 0.0003, 0.001, 0.003, 0.01])
@pytest.mark.parametrize(("system", "bound"), [(SMALL, 1.5 * TOLERANCE), (NOISY, 3 * TOLERANCE)])
def test_losses_stop_near_the_tolerance_however_slowly_they_come(daily_loss, system, bound):
    qualities = START - daily_loss * DAYS
    assert worst_loss(qualities, simulate(qualities, system, seed=0)) <= bound


def test_losses_with_pauses_between_them_do_not_add_up_either():
    qualities = START - 0.01 * (DAYS // 60)
    assert worst_loss(qualities, simulate(qualities, SMALL, seed=0)) <= 1.5 * TOLERANCE


@pytest.mark.parametrize("daily_loss", [0.0005, 0.005])
def test_a_gain_is_not_given_back_in_small_steps(daily_loss):
    qualities = [*[START] * 40, *(START + 0.1 - daily_loss * DAYS[:200])]
    live_days = simulate(qualities, LARGE, seed=0)
    assert live_days[40] == 40 and worst_loss(qualities, live_days) <= 1.5 * TOLERANCE


@pytest.mark.parametrize(("system", "wait"), [(SMALL, 30), (NOISY, 90)])
def test_equal_candidates_are_promoted_for_years(system, wait):
    assert longest_wait(simulate([START] * len(DAYS), system, seed=0)) <= wait


@pytest.mark.parametrize(("harder", "wait"), [(0.015, 200), (0.03, 60), (0.1, 30)])
def test_promotion_goes_on_after_the_data_gets_harder(harder, wait):
    live_days = simulate([START] * len(DAYS), SMALL, seed=0, harder=harder * (DAYS > YEAR))
    assert longest_wait(live_days) <= wait


@pytest.mark.parametrize(("ageing", "wait"), [(0, YEAR), (0.0005, 75)])
def test_promotion_goes_on_while_the_data_gets_harder_slowly(ageing, wait):
    live_days = simulate([START] * len(DAYS), SMALL, seed=0, harder=0.0001 * DAYS, ageing=ageing)
    assert longest_wait(live_days) <= wait


def test_promotion_resumes_when_candidates_recover():
    live_days = simulate([*(START - 0.001 * DAYS[:100]), *[START] * 3], LARGE, seed=0)
    assert live_days[99] < 35 and live_days[-1] >= 100


def test_the_simulations_interval_is_the_bootstraps():
    values, users = np.random.default_rng(0).normal(0, 0.1, 30), np.arange(30)
    assert normal_interval(values, users).low == pytest.approx(
        estimate(values, users).low, abs=0.003
    )


@pytest.mark.parametrize("is_for_the_candidate", [True, False])
def test_one_user_neither_passes_nor_stops_a_candidate(is_for_the_candidate):
    users = np.append(np.arange(20).repeat(25), [20] * 2500)
    for rank, stopped_by in ((4, []), (5, ["markov"])):  # for everyone else; the rival's is 4
        flooded = (1, MISS) if is_for_the_candidate else (MISS, 1)
        ranks = {
            CANDIDATE: np.where(users == 20, flooded[0], rank),
            "markov": np.where(users == 20, flooded[1], 4),
        }
        assert compare(ranks, users, TOLERANCE, shortfall=0).may_be_worse_than == stopped_by


def check(candidate, live, shortfall=0):
    """Each model gives every label that rank."""
    ranks = {CANDIDATE: candidate, LIVE: live, "markov": MISS}
    ranks = {name: np.full(20, rank) for name, rank in ranks.items()}
    return compare(ranks, np.arange(20), TOLERANCE, shortfall)


def test_no_shortfall_stops_a_far_better_candidate():
    assert check(candidate=9, live=10, shortfall=1).may_be_worse_than == [LIVE]
    assert check(candidate=8, live=10, shortfall=1).may_be_worse_than == []


def test_a_persons_choice_starts_afresh_and_an_earlier_releases_check_is_passed_over():
    loss = Decision(action="won", figures=check(candidate=10, live=9).figures)
    assert drift_after([loss]).shortfall == pytest.approx(1 / 9 - 1 / 10)
    for action in ("promoted", "trained", "rolled back"):
        assert drift_after([loss, Decision(action=action)]).shortfall == 0
    earlier = {name: loss.figures[name] for name in ("labels", "tolerance", "mrr@10", "lead")}
    others = [Decision(action="won", figures=earlier), Decision(action="resumed")]
    assert drift_after([loss, *others]) == drift_after([loss])


def test_a_shortfall_on_one_kind_of_label_does_not_carry_over_to_another():
    def win(lead, **target):
        interval = {"mean": lead, "low": lead, "high": lead}
        scores = {CANDIDATE: 0.5 + lead, LIVE: 0.5, "fallback": 0.4}
        figures = {"tolerance": 0.02, "shortfall": 0, "mrr@10": scores, "lead": {LIVE: interval}}
        return Decision(action="won", figures=figures | target)

    assert drift_after([win(-0.01), win(0, target="check-in")]).shortfall > 0.009
    assert drift_after([win(-0.01, target="view"), win(0, target="view")]).shortfall > 0.009
    assert drift_after([win(-0.01, target="view"), win(0, target="check-in")]).shortfall == 0
