"""The promotion check when one user floods it, with models that only count."""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from wherenext.common import clock
from wherenext.datasets.dataset import count_events
from wherenext.domain.events import Event
from wherenext.models.data.timeline import TEST, TRAIN, VALIDATION, Timeline
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.trainer import promotion
from wherenext.trainer.held_out import Minimum, even_out_validation, hold_out
from wherenext.trainer.promotion import NotEnough, try_candidate
from wherenext.trainer.schedule import is_due

LEAST = Minimum(labels=500, users=20)
MINUTE = 60 * clock.SECOND


def newest(by_user):
    return max(events[-1].time for events in by_user.values())


def until(by_user, end):
    cut = {user: [e for e in events if e.time <= end] for user, events in by_user.items()}
    return {user: events for user, events in cut.items() if events}


def flooded(by_user, ends, step=1, size=2500):
    """One more user has `size` check-ins before each of `ends`, all at the most popular place."""
    visitors = Counter(p for events in by_user.values() for p in {e.subject for e in events})
    [(place_id, _)] = visitors.most_common(1)
    flood = [Event(end - n * step, place_id, str(n)) for end in ends for n in range(size)]
    return by_user | {"flood": sorted(flood)}


@pytest.fixture
def attempt(city, tmp_path, monkeypatch):
    """Without the fallback among the rivals, so that a baseline can stand in for a good model."""

    def attempt(model_name, check_ins):
        settings = Settings(home=tmp_path)
        dataset = replace(city, check_ins=check_ins)
        return try_candidate(model_name, dataset, ModelStore(tmp_path), settings, 0)

    def rivals(*arguments, every_rival=promotion._rival_ranks):
        return {
            name: ranks for name, ranks in every_rival(*arguments).items() if name != "fallback"
        }

    monkeypatch.setattr(promotion, "_rival_ranks", rivals)
    return attempt


def test_a_first_model_that_is_worse_than_the_fallback_does_not_replace_it(city, tmp_path):
    store = ModelStore(tmp_path)
    decision = try_candidate("decayed-counts", city, store, Settings(home=tmp_path), 0)
    assert decision.reason == "it may be worse than tuned-counts, fallback"
    assert not store.deployment("recommend").live


def test_a_daily_flood_neither_puts_a_bad_model_live_nor_keeps_a_good_one_out(attempt, city):
    days = [newest(city.check_ins) - ago * clock.DAY for ago in (12, 6, 0)]
    floods = range(days[0] + 5 * MINUTE, days[-1] + clock.DAY, clock.DAY)

    def as_of(day):
        return flooded(until(city.check_ins, day), [t for t in floods if t <= day + 5 * MINUTE])

    first = attempt("tuned-counts", until(city.check_ins, days[0]))
    assert first.action == "won"
    with pytest.raises(NotEnough):
        attempt("popular", as_of(days[0]))
    bad = attempt("popular", as_of(days[1]))
    assert bad.action == "held back" and "live" in bad.reason
    assert bad.figures["users"] > 100 and bad.figures["mrr@10"]["candidate"] < 0.1
    assert [attempt("tuned-counts", as_of(day)).action for day in days[1:]] == ["won", "won"]


def test_an_earlier_winners_loss_still_counts_once_every_older_bundle_is_pruned(
    attempt, city, tmp_path
):
    store, end = ModelStore(tmp_path), newest(city.check_ins)
    good = attempt("tuned-counts", until(city.check_ins, end - 6 * clock.DAY))
    bad = attempt("popular", city.check_ins)
    store.record("recommend", bad.model_copy(update={"action": "won"}))  # as if in small steps
    assert store.prune("recommend", clock.now() + 31 * clock.DAY) == [good.version]

    again = attempt("popular", city.check_ins)
    assert again.against == bad.version and again.figures["lead"]["live"]["low"] == 0
    assert again.figures["shortfall"] > 0.1 and "live; earlier winners have used" in again.reason
    assert attempt("tuned-counts", city.check_ins).action == "won"


def test_neither_one_user_nor_the_same_events_again_make_training_due(attempt, city, tmp_path):
    start, end = (newest(city.check_ins) - ago * clock.DAY for ago in (20, 6))
    known = until(city.check_ins, end)
    recent = {user: [e for e in events if e.time > start] for user, events in known.items()}
    assert attempt("popular", recent).action == "held back"

    def is_due_with(check_ins):
        dataset = replace(city, check_ins=check_ins)
        return is_due("recommend", dataset, ModelStore(tmp_path), Settings(home=tmp_path))

    assert not is_due_with(recent)
    assert not is_due_with(flooded(recent, [start, end + MINUTE]))
    assert is_due_with(known)  # a backfill
    assert is_due_with(
        {user: [e for e in events if e.time > end] for user, events in city.check_ins.items()}
    )


def test_three_dozen_users_get_a_first_model_and_one_dozen_wait(attempt, city):
    users = sorted(city.check_ins)
    with pytest.raises(NotEnough, match="12 users, and it takes 20"):
        attempt("tuned-counts", {user: city.check_ins[user] for user in users[:12]})
    three_dozen = {user: city.check_ins[user] for user in users[:36]}
    assert attempt("tuned-counts", three_dozen).action == "won"


@pytest.mark.parametrize("seed", range(12))
def test_wherever_a_flood_falls_it_barely_moves_the_parts_and_fills_none(city, seed):
    chance, end = random.Random(seed), newest(city.check_ins)
    seen_through = chance.choice([0, end - 8 * clock.DAY])
    ends = [end + 5 * MINUTE - chance.randrange(5) * clock.DAY for _ in range(chance.randint(1, 3))]
    by_user = flooded(city.check_ins, set(ends), step=chance.choice([0, 1, MINUTE, 10 * MINUTE]))
    calm = Timeline(*hold_out(city.check_ins, seen_through, LEAST))
    timeline = Timeline(*hold_out(by_user, seen_through, LEAST))
    assert len(calm.events) == count_events(city.check_ins)

    is_flood = timeline.users == timeline.user_ids.index("flood")
    assert timeline.times[timeline.labels(TEST)].min() > seen_through
    for part in (TRAIN, VALIDATION, TEST):
        labels = timeline.labels(part)
        assert is_flood[labels].mean() <= 0.1
        assert (~is_flood[labels]).sum() == pytest.approx(len(calm.labels(part)), rel=0.15)
    even_out_validation(timeline)
    counts = np.unique(timeline.users[timeline.labels(VALIDATION)], return_counts=True)[1]
    assert counts.max() <= np.ceil(np.median(counts)) and len(counts) > 50


def test_the_held_out_period_reaches_back_until_it_has_enough_users():
    def visits(times):
        return [Event(time, "place") for time in times]

    busy = {f"busy-{n}": visits(range(1, 1000)) for n in range(15)}
    by_user = busy | {f"rare-{n}": visits([1, 500 + n]) for n in range(10)}
    assert hold_out(by_user, 0, LEAST)[1].test_from == 505
    with pytest.raises(NotEnough, match="19 users"):
        hold_out(by_user, 505, LEAST)
    with pytest.raises(NotEnough, match="left to learn from"):
        hold_out(busy | {f"gone-{n}": visits([1, 2]) for n in range(10)}, 0, LEAST)


def test_any_small_system_either_waits_or_gets_parts_that_meet_the_minimum():
    chance, divided = random.Random(0), 0
    for _ in range(500):
        least, span = Minimum(chance.randint(1, 12), chance.randint(1, 8)), chance.choice([5, 500])
        by_user = {
            f"user-{user}": sorted(
                Event(chance.randint(1, span), "place", str(n))
                for n in range(chance.choice([1, 2, 10, 100]))
            )
            for user in range(chance.randrange(15))
        }
        seen_through = chance.randrange(span)
        with suppress(NotEnough):
            timeline = Timeline(*hold_out(by_user, seen_through, least))
            tested = timeline.labels(TEST)
            assert timeline.times[tested].min() > seen_through
            counts = np.unique(timeline.users[tested], return_counts=True)[1]
            assert len(counts) >= least.users and counts.max() * least.shares <= len(tested)
            assert len(timeline.labels(TRAIN)) >= least.labels
            divided += 1
    assert 100 < divided < 450
