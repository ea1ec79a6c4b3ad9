"""Models that learn from views, saves and requests for directions."""

import numpy as np
import pytest

from tests.support.builders import MADRID, NOW, TOKYO, at, north_of, place
from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain.events import Event
from wherenext.domain.subjects import INTERACTION
from wherenext.domain.window import WINDOW_SIZE, Window, parse_window
from wherenext.models.data.targets import target_among
from wherenext.models.data.timeline import TEST, Split
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.ranking.recommend.inputs import build_recommend_context
from wherenext.ranking.recommend.mixed_history import kind_numbers
from wherenext.ranking.recommend.past import place_interactions
from wherenext.ranking.vocabulary import Vocabulary

ALL_TRAINING = Split(shares=(1, 1))
PUBLIC = {"private": False, "update_time": at(-9)}
PLACES = [
    *(place(f"p{n}", north_of(MADRID, n / 10), **PUBLIC) for n in range(150)),
    place("far", TOKYO, **PUBLIC),
    place("home", private=True, update_time=at(-9)),
]


def timeline_of(*subjects, split=ALL_TRAINING):
    events = [Event(NOW + n * clock.HOUR, subject) for n, subject in enumerate(subjects)]
    dataset = Dataset(
        "",
        check_ins={"ada": [event for event in events if ":" not in event.subject]},
        interactions={"ada": [event for event in events if ":" in event.subject]},
        places=PLACES,
    )
    return CheckInTimeline(dataset, split, Vocabulary({}))


def context_after(*subjects, learnt=("directions", "view")):
    """The context, its own places' ids, and the catalogue."""
    timeline = timeline_of(*subjects, "p0")
    numbers = kind_numbers(Vocabulary({"interactions": learnt}))
    catalogue = timeline.catalogue
    context = build_recommend_context([timeline.request(len(subjects), True)], catalogue, numbers)
    return context, [catalogue.places[row].place_id for row in context.own_row[0]], catalogue


@pytest.mark.parametrize(
    ("counts", "target"),
    [
        ({"check-in": 2000, "view": 15_000}, "check-in"),
        ({"check-in": 300, "view": 2000}, "view"),
        ({"check-in": 5000, "view": 10**6}, "check-in"),
        ({"check-in": 30, "directions": 2500, "view": 9000}, "directions"),
        ({"view": 50, "dismiss": 10**6}, "view"),
    ],
)
def test_the_target_is_the_most_telling_kind_that_there_is_enough_of(counts, target):
    assert target_among(counts) == target


def test_each_users_last_check_in_is_tested_whatever_follows_it():
    timeline = timeline_of("p1", "view:p2", "p2", "view:p3", "p3", "view:p4", split=Split("last"))
    assert timeline.labels(TEST).tolist() == [4] and timeline.first_ever[4]


def test_a_model_is_fed_only_the_kinds_that_it_has_learnt():
    events = "p1", "save:p2", "view:p3", "dismiss:p4", "directions:p5", "view:home"
    context, own, _ = context_after(*events)
    assert own == ["p5", "p3", "p1"] and context.visit_kind.tolist() == [[1, 2, 0]]
    assert context_after(*events, learnt=())[1] == ["p1"]


@pytest.mark.parametrize(
    ("latest", "heading"), [("view:p2", "p1"), ("directions:p2", "p2"), ("directions:far", "p1")]
)
def test_an_interaction_does_not_move_the_user(latest, heading):
    context, _, catalogue = context_after("p1", latest)
    expected = catalogue.points[[catalogue.rows["p1"], catalogue.rows[heading]]]
    np.testing.assert_array_equal([context.here[0], context.heading[0]], expected)


def test_a_flood_of_views_leaves_the_visits():
    visits = ["home", *(f"p{n % 5}" for n in range(WINDOW_SIZE - 1))]
    context, own, _ = context_after(*visits, *(f"view:p{n}" for n in range(10, 150)))
    assert np.count_nonzero(context.visit_kind == 0) == 70 and own[-1] == "home"


def test_training_sees_the_interactions_that_serving_would_have():
    chance = np.random.default_rng(0)
    kinds = chance.choice(["", "view:", "view:", "save:", "dismiss:"], 400)
    subjects = [kind + PLACES[-chance.integers(1, 30)].place_id for kind in kinds]
    timeline = timeline_of(*subjects)
    for label in (1, 9, 120, 399):
        request = timeline.request(label, True)
        earlier = [event for event in timeline.events[:label] if ":" in event.subject]
        window = parse_window(Window().merged(earlier, about=INTERACTION).encode())
        served = place_interactions(window, timeline.catalogue, request.history, None)
        assert [a.tolist() for a in request.interactions] == [a.tolist() for a in served]
