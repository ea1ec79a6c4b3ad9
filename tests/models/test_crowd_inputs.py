"""A model's inputs from the crowd are the same in training and serving, and hold no future."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.builders import NOW, at, place
from wherenext.common import clock
from wherenext.datasets.dataset import Dataset, events_by_user
from wherenext.domain import distinct_users
from wherenext.domain.distinct_users import NO_ONE
from wherenext.domain.events import Event
from wherenext.models.data.timeline import Split
from wherenext.models.recommend import past_crowd
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.ranking.base import Network
from wherenext.ranking.crowd_summaries import HALF_LIVES
from wherenext.ranking.crowd_tables import LiveTables
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.ranker import RecommendRanker
from wherenext.ranking.vocabulary import Vocabulary

PLACES = [place(f"p{n}", private=False, update_time=at(-9)) for n in range(60)]
PLACES.append(place("home", private=True, update_time=at(-9)))
LEARNT = Vocabulary({"interactions": ["view"]})


class Reader(Network):
    reads_crowd = True

    def encode(self, features):
        return np.zeros((len(features.place), 1), np.float32)


def timeline_of(events):
    """Takes (user, hours, subject)."""
    made = [(user, Event(NOW + int(h * clock.HOUR), subject)) for user, h, subject in events]
    dataset = Dataset(
        "",
        check_ins=events_by_user(pair for pair in made if ":" not in pair[1].subject),
        interactions=events_by_user(pair for pair in made if ":" in pair[1].subject),
        places=PLACES,
    )
    return CheckInTimeline(dataset, Split(shares=(1, 1)), Vocabulary({}))


def inputs_of(timeline, requests, vocabulary=LEARNT):
    pool = RecommendCandidates(timeline.catalogue)
    ranker = RecommendRanker(Reader(), vocabulary, timeline.catalogue, pool)
    context, choices, rows = ranker.inputs(requests)
    return SimpleNamespace(**context._asdict(), **choices._asdict(), rows=rows)


def require_equal(inputs, expected):
    for name, array in vars(expected).items():
        np.testing.assert_allclose(getattr(inputs, name), array, rtol=1e-5, atol=1e-6, err_msg=name)


def served_live(timeline):
    """Its catalogue's crowd is then read as scoring reads it."""
    timeline.catalogue.crowd.make_tables = LiveTables
    return timeline


@pytest.fixture
def stream(monkeypatch):
    """With returns, shared times, unverified events, and places with more people than a sketch."""
    monkeypatch.setattr(distinct_users, "CAPACITY", 12)
    chance = np.random.default_rng(0)
    kinds = chance.choice(["", "", "view:", "dismiss:", "?"], 900).tolist()
    events = []
    for kind in kinds:
        subject = kind.strip("?") + PLACES[chance.zipf(1.2) % len(PLACES)].place_id
        subject = Event(0, subject).as_unverified().subject if kind == "?" else subject
        events.append((f"u{chance.zipf(1.2) % 40}", chance.integers(400) / 2, subject))
    return events


@pytest.mark.parametrize("vocabulary", [LEARNT, Vocabulary({})], ids=["interest", "visits"])
def test_serving_builds_the_inputs_that_training_does(stream, vocabulary):
    recorded, live = timeline_of(stream), served_live(timeline_of(stream))
    busy = 0
    for label in np.random.default_rng(0).choice(recorded.examples(), 25).tolist():
        request = recorded.request(label, timed=label % 2 == 0)
        live.crowd.move_to(request.now)  # backwards too, as a deletion would
        expected = inputs_of(live, [request], vocabulary)
        require_equal(inputs_of(recorded, [request], vocabulary), expected)
        busy += np.count_nonzero(expected.candidate_heat.any(2))
    assert busy > 500


@pytest.mark.parametrize("exact_events", [10**6, 100], ids=["every moment", "coarse older ones"])
def test_no_input_has_a_later_event(stream, monkeypatch, exact_events):
    monkeypatch.setattr(past_crowd, "_EXACT_EVENTS", exact_events)
    timeline = timeline_of(stream)
    # From hour 120 on, the same people go to other places.
    moved = str.maketrans("12345", "23451")
    other = timeline_of((u, h, to.translate(moved) if h >= 120 else to) for u, h, to in stream)
    labels = timeline.examples()
    labels = labels[timeline.times[labels] <= NOW + 120 * clock.HOUR]
    labels = labels[timeline.times[labels].argsort()][-40:]
    requests = [timeline.request(label, label % 2 == 0) for label in labels.tolist()]
    require_equal(inputs_of(other, requests), inputs_of(timeline, requests))
    later = [replace(request, now=NOW + 150 * clock.HOUR) for request in requests]
    assert (inputs_of(other, later).own_heat != inputs_of(timeline, later).own_heat).any()


def test_a_request_in_a_batch_sees_its_own_moment(stream):
    timeline = timeline_of(stream)
    requests = [timeline.request(label, True) for label in timeline.examples()[::-70].tolist()]
    together = inputs_of(timeline, requests)
    for index, request in enumerate(requests):
        alone = inputs_of(timeline, [request])
        for name in ("candidate_heat", "candidate_quiet", "candidate_traits", "lead"):
            np.testing.assert_array_equal(getattr(together, name)[index], getattr(alone, name)[0])


def last_request(timeline, user):
    label = np.flatnonzero(timeline.users == timeline.user_ids.index(user))[-1]
    return timeline.request(label, True)


def test_heat_counts_people_and_not_visits_and_leaves_out_the_label():
    regular = [("bob", hours, "p1") for hours in range(1, 25)]
    timeline = timeline_of([*regular, ("eve", 12, "p1"), ("ada", 0, "p2"), ("ada", 25, "p1")])
    inputs = inputs_of(timeline, [last_request(timeline, "ada")])
    row, lives = timeline.catalogue.rows["p1"], np.array(HALF_LIVES)
    everyone, newcomers = 1 + 0.5 ** (12 / lives), 0.5 ** (23 / lives) + 0.5 ** (12 / lives)
    np.testing.assert_allclose(inputs.candidate_heat[0, row], [*everyone, *newcomers], rtol=1e-5)
    assert (inputs.candidate_quiet[0, row], inputs.lead[0], inputs.own_quiet[0, 0]) == (0, 1, 24)


def test_no_input_depends_on_who_was_at_a_place(stream, monkeypatch):
    """Or whoever copied someone's check-in could read off where else that person goes."""
    monkeypatch.setattr(distinct_users, "CAPACITY", 256)
    # Everyone but the asker becomes a different person at each place.
    apart = [(u if u == "u1" else u + to[to.index("p") :], h, to) for u, h, to in public(stream)]
    timelines = timeline_of(public(stream)), timeline_of(apart)
    require_equal(*(inputs_of(t, [replace(last_request(t, "u1"), user=0)]) for t in timelines))


def public(stream):
    return [event for event in stream if "home" not in event[2]]


def test_a_deleted_person_leaves_no_trace():
    events = [("ada", 1, "p1"), ("eve", 2, "p1"), ("eve", 3, "p4"), ("ada", 9, "p0")]
    never, deleted = (served_live(timeline_of(e)) for e in (events, [*events, ("bob", 4, "p2")]))
    request = last_request(never, "ada")
    for timeline in (never, deleted):
        timeline.crowd.move_to(request.now)
    assert inputs_of(deleted, [request]).lead == 5
    deleted.catalogue.crowd.put(deleted.catalogue.rows["p2"], NO_ONE, NO_ONE, NO_ONE)
    require_equal(inputs_of(deleted, [request]), inputs_of(never, [request]))
