"""One contract for every place model, baselines included."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import ids, place
from wherenext.common import clock
from wherenext.domain.window import Event, Window, parse_window
from wherenext.models.data.timeline import TEST, Split
from wherenext.models.networks.base import TorchNetwork
from wherenext.models.recommend.task import PlaceTask
from wherenext.models.training.loop import best_device
from wherenext.models.training.pipeline import exported, train
from wherenext.models.training.task import parse_recipe
from wherenext.ranking.onnx import OnnxNetwork, ResidentNetwork
from wherenext.ranking.recommend.candidates import Candidates
from wherenext.ranking.recommend.ranker import Ranker
from wherenext.ranking.recommend.request import Question, place_trail
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.model_store import ModelStore

QUICK = {"caran": "caran:epochs=1,least_steps=60", "caran-paper": "caran-paper:epochs=1"}


@pytest.fixture(scope="module")
def task(city):
    return PlaceTask(city, Split(), Vocabulary({}))


@pytest.fixture(scope="module", params=list(PlaceTask.models))
def networks(request, task):
    model = train(task, parse_recipe(QUICK.get(request.param, request.param), task.models), seed=0)
    return OnnxNetwork(exported(task, model)), TorchNetwork(model, "cpu")


def questions_of(catalogue, lengths):
    chance = np.random.default_rng(len(lengths))
    asked = []
    for length in lengths:
        rows = chance.choice(chance.integers(1, len(catalogue), 45), length)
        times = 1_740_000_000 * clock.SECOND + chance.integers(1, clock.DAY, length).cumsum()
        events = [
            Event(t, catalogue.places[r].place_id)
            for t, r in zip(times.tolist(), rows, strict=True)
        ]
        trail = place_trail(parse_window(Window().merged(events).encode()), catalogue, None)
        asked.append(
            Question(len(asked) % 3, trail, 1_745_000_000 * clock.SECOND, timed=length % 2 == 1)
        )
    return asked


def ranked(network, task, questions, score_all_up_to=np.inf):
    catalogue = task.history.catalogue
    pool = Candidates(catalogue, score_all_up_to)
    return Ranker(network, task.history.vocabulary, catalogue, pool).rank(questions)


@pytest.mark.parametrize("lengths", [[0], [1], [37], [100], [0, 1, 37], [100, 37, 1, 0, 250] * 4])
@pytest.mark.parametrize("score_all_up_to", [np.inf, 0], ids=["shared", "own candidates"])
def test_onnx_equals_torch(networks, task, lengths, score_all_up_to):
    questions = questions_of(task.history.catalogue, lengths)
    onnx, reference = (ranked(n, task, questions, score_all_up_to) for n in networks)
    assert np.isfinite(onnx.log_scores).all() and onnx.rows.all()
    np.testing.assert_allclose(onnx.log_scores, reference.log_scores, atol=1e-3)
    is_clear = (
        np.abs(np.diff(reference.log_scores, prepend=9, append=reference.log_scores[:, -1:])) > 2e-3
    )
    is_clear = is_clear[:, :-1] & is_clear[:, 1:]  # of the entries above and below it
    assert (onnx.rows == reference.rows)[is_clear].all()


def test_an_answer_does_not_depend_on_its_neighbours_in_a_batch(networks, task):
    questions = questions_of(task.history.catalogue, [1, 2, 37, 100])
    alone = [ranked(networks[0], task, [question]).log_scores[0] for question in questions]
    np.testing.assert_allclose(ranked(networks[0], task, questions).log_scores, alone, atol=1e-3)


def test_every_model_beats_chance_and_lists_a_place_once(networks, task):
    labels = task.history.labels(TEST)
    assert (task.ranks(networks[0], labels) <= 10).mean() > 3 * 10 / len(task.history.catalogue)
    ranking = ranked(
        networks[0], task, [task.history.question(label, True) for label in labels[:50]]
    )
    assert all(len(set(line)) == 10 for line in ranking.rows.tolist())


def test_training_sees_the_trail_that_serving_would_have(city):
    chance = np.random.default_rng(0)
    visited = [city.places[n].place_id for n in chance.zipf(1.3, 900) % 300]
    events = [
        Event(clock.DAY * (1 + n // 2), place_id, f"e{n}") for n, place_id in enumerate(visited)
    ]
    events.sort()
    visits = PlaceTask(replace(city, check_ins={"ada": events}), Split(), Vocabulary({})).history
    for label in (0, 1, 37, 100, 101, 450, 899):
        window = parse_window(Window().merged(events[:label]).encode())
        served = place_trail(window, visits.catalogue, None)
        assert [a.tolist() for a in visits.trail(label)] == [a.tolist() for a in served]


async def test_the_served_ranking_equals_the_offline_one(served, city, trained_models):
    store = ModelStore(trained_models)
    bundle = store.open("recommend", store.deployment("recommend").live)
    visits = PlaceTask(city, Split(shares=(1, 1)), bundle.vocabulary).history
    catalogue = visits.catalogue
    ranker = Ranker(OnnxNetwork(bundle.graphs), bundle.vocabulary, catalogue, Candidates(catalogue))
    # While the window holds a user's whole past, any earlier moment can be asked about.
    is_whole = np.bincount(visits.users)[visits.users] <= 100
    for label in np.flatnonzero(is_whole & (visits.earlier > 0))[::97]:
        for timed in (True, False):
            offline = ranker.rank([visits.question(label, timed)])
            response = await served.recommend(
                visits.user_ids[visits.users[label]],
                request_time=clock.timestamp(visits.events[label - 1].time),
                visit_time=clock.timestamp(visits.events[label].time) if timed else None,
            )
            assert ids(response) == [catalogue.places[row].place_id for row in offline.rows[0]]
            scores = [entry.score for entry in response.places]
            np.testing.assert_allclose(scores, np.exp(offline.log_scores[0]), rtol=1e-4)


@pytest.mark.parametrize("kind", ["time", "last"])
def test_scrambled_test_rows_change_neither_the_model_nor_its_first_predictions(city, kind):
    honest = PlaceTask(city, Split(kind), Vocabulary({}))
    is_test, chance = iter(honest.history.parts == TEST), np.random.default_rng(0)

    def scramble(event):
        other = city.places[chance.integers(len(city.places))].place_id
        return event._replace(subject=other) if next(is_test) else event

    check_ins = {user: list(map(scramble, events)) for user, events in city.check_ins.items()}
    canary = PlaceTask(replace(city, check_ins=check_ins), Split(kind), Vocabulary({}))
    recipe = parse_recipe("caran:epochs=2,least_steps=0", PlaceTask.models)
    models = [train(task, recipe, seed=0) for task in (honest, canary)]
    torch.testing.assert_close(*(model.state_dict() for model in models), rtol=0, atol=0)

    labels = honest.history.labels(TEST)
    firsts = labels[honest.history.parts[labels - 1] != TEST]
    assert (honest.history.rows[firsts] != canary.history.rows[firsts]).mean() > 0.9
    lists = []
    for task, model in zip((honest, canary), models, strict=True):
        task.history.count_people(until=0)
        questions = [task.history.question(label, True) for label in firsts]
        lists.append(ranked(TorchNetwork(model, best_device()), task, questions).log_scores)
    np.testing.assert_array_equal(*lists)


def test_tables_kept_on_the_device_give_the_same_lists_and_follow_the_catalogue(
    city, trained_models
):
    """The GPU's path, with the CPU as its device."""
    store = ModelStore(trained_models)
    bundle = store.open("recommend", store.deployment("recommend").live)
    visits = PlaceTask(city, Split(shares=(1, 1)), bundle.vocabulary).history
    catalogue, questions = visits.catalogue, [visits.question(n, True) for n in range(5, 2000, 99)]
    plain, resident = (
        Ranker(network, bundle.vocabulary, catalogue, Candidates(catalogue, 0))
        for network in (OnnxNetwork(bundle.graphs), ResidentNetwork(bundle.graphs, "cpu"))
    )
    before = resident.rank(questions)
    for number in range(600):
        catalogue.put(place(f"new-{number}", category="Bar", private=False), people=200)
    after = resident.rank(questions)
    assert not np.array_equal(before.log_scores, after.log_scores)
    np.testing.assert_array_equal(after.log_scores, plain.rank(questions).log_scores)
