"""One contract for every Recommend model, baselines included."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.api import running_embedded
from tests.support.builders import ids, place
from tests.support.cuda_kernels import nodes_without_a_cuda_kernel
from wherenext.common import clock
from wherenext.domain.events import Event
from wherenext.domain.window import Window, parse_window
from wherenext.models.data.timeline import TEST, Split
from wherenext.models.networks.base import TorchNetwork
from wherenext.models.recommend.task import RecommendTask
from wherenext.models.training.loop import best_device
from wherenext.models.training.pipeline import exported, train
from wherenext.models.training.task import parse_spec
from wherenext.ranking.onnx import OnnxNetwork, ResidentNetwork
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.past import place_history
from wherenext.ranking.recommend.ranker import RecommendRanker
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle
from wherenext.registry.model_store import ModelStore
from wherenext.registry.vectors import without

QUICK = {"caran": "caran:epochs=1,least_steps=60", "caran-paper": "caran-paper:epochs=1"}


@pytest.fixture(scope="module")
def task(city):
    return RecommendTask(city, Split(), Vocabulary({}))


@pytest.fixture(scope="module", params=list(RecommendTask.models))
def trained(request, task):
    model = train(task, parse_spec(QUICK.get(request.param, request.param), task.models), seed=0)
    return model, exported(task, model)


@pytest.fixture(scope="module")
def networks(trained):
    return OnnxNetwork(trained[1]), TorchNetwork(trained[0], "cpu")


def requests_of(catalogue, lengths):
    chance = np.random.default_rng(len(lengths))
    asked = []
    for length in lengths:
        rows = chance.choice(chance.integers(1, len(catalogue), 45), length)
        times = 1_740_000_000 * clock.SECOND + chance.integers(1, clock.DAY, length).cumsum()
        events = [
            Event(t, catalogue.places[r].place_id)
            for t, r in zip(times.tolist(), rows, strict=True)
        ]
        history = place_history(parse_window(Window().merged(events).encode()), catalogue, None)
        time, timed = 1_745_000_000 * clock.SECOND, length % 2 == 1
        asked.append(RecommendInput(len(asked) % 3, history, time, timed, now=clock.END_OF_TIME))
    return asked


def ranked(network, task, requests, score_all_up_to=np.inf):
    catalogue = task.timeline.catalogue
    pool = RecommendCandidates(catalogue, score_all_up_to)
    return RecommendRanker(network, task.timeline.vocabulary, catalogue, pool).rank(requests)


@pytest.mark.parametrize("lengths", [[0], [1], [37], [100], [0, 1, 37], [100, 37, 1, 0, 250] * 4])
@pytest.mark.parametrize("score_all_up_to", [np.inf, 0], ids=["shared", "own candidates"])
def test_onnx_equals_torch(networks, task, lengths, score_all_up_to):
    requests = requests_of(task.timeline.catalogue, lengths)
    onnx, reference = (ranked(n, task, requests, score_all_up_to) for n in networks)
    assert np.isfinite(onnx.log_scores).all() and onnx.rows.all()
    np.testing.assert_allclose(onnx.log_scores, reference.log_scores, atol=1e-3)
    is_clear = (
        np.abs(np.diff(reference.log_scores, prepend=9, append=reference.log_scores[:, -1:])) > 2e-3
    )
    is_clear = is_clear[:, :-1] & is_clear[:, 1:]  # of the entries above and below it
    assert (onnx.rows == reference.rows)[is_clear].all()


def test_a_batch_that_shares_the_live_crowd_is_answered_alike(networks, task, monkeypatch):
    """In training each request has a crowd of its own, and the graphs are traced that way."""
    crowd = task.timeline.catalogue.crowd
    requests = requests_of(task.timeline.catalogue, [1, 37, 9])
    expected = ranked(networks[1], task, requests).log_scores
    task.timeline.crowd.move_to(requests[0].now)
    monkeypatch.setattr(crowd, "make_tables", None)
    monkeypatch.setattr(crowd, "tables", {})
    np.testing.assert_allclose(ranked(networks[0], task, requests).log_scores, expected, atol=1e-3)


def test_an_answer_does_not_depend_on_its_neighbours_in_a_batch(networks, task):
    requests = requests_of(task.timeline.catalogue, [1, 2, 37, 100])
    alone = [ranked(networks[0], task, [request]).log_scores[0] for request in requests]
    np.testing.assert_allclose(ranked(networks[0], task, requests).log_scores, alone, atol=1e-3)


def test_every_node_has_a_cuda_kernel(trained):
    assert set().union(*map(nodes_without_a_cuda_kernel, trained[1].values())) == set()


def test_an_erased_user_is_answered_as_an_unknown_one_and_others_as_before(trained, task):
    def scores(graphs, user):
        asked = requests_of(task.timeline.catalogue, [37])[0]
        asked.user = user
        return ranked(OnnxNetwork(graphs), task, [asked]).log_scores.tolist()

    model, graphs = trained
    vocabulary = task.timeline.vocabulary
    erased = without(
        Bundle(None, vocabulary, graphs), "users", vocabulary.names["users"][:1]
    ).graphs
    assert (scores(graphs, 1) != scores(graphs, 0)) == hasattr(model, "user")
    assert scores(erased, 1) == scores(erased, 0) and scores(erased, 2) == scores(graphs, 2)


def test_every_model_beats_chance_and_lists_a_place_once(networks, task):
    labels = task.timeline.labels(TEST)
    assert (task.ranks(networks[0], labels) <= 10).mean() > 3 * 10 / len(task.timeline.catalogue)
    ranking = ranked(
        networks[0], task, [task.timeline.request(label, True) for label in labels[:50]]
    )
    assert all(len(set(line)) == 10 for line in ranking.rows.tolist())


def test_training_sees_the_trail_that_serving_would_have(city):
    chance = np.random.default_rng(0)
    visited = [city.places[n].place_id for n in chance.zipf(1.3, 900) % 300]
    events = [
        Event(clock.DAY * (1 + n // 2), place_id, f"e{n}") for n, place_id in enumerate(visited)
    ]
    events.sort()
    timeline = RecommendTask(
        replace(city, check_ins={"ada": events}), Split(), Vocabulary({})
    ).timeline
    for label in (0, 1, 37, 100, 101, 450, 899):
        window = parse_window(Window().merged(events[:label]).encode())
        served = place_history(window, timeline.catalogue, None)
        assert [a.tolist() for a in timeline.history(label)] == [a.tolist() for a in served]


@pytest.fixture
async def unsteered(tmp_path, city, trained_models):
    async with running_embedded(tmp_path, trained_models, replace(city, queries={})) as system:
        yield system


async def test_the_served_ranking_equals_the_offline_one(unsteered, city, trained_models):
    store = ModelStore(trained_models)
    bundle = store.open("recommend", store.deployment("recommend").live)
    timeline = RecommendTask(city, Split(shares=(1, 1)), bundle.vocabulary).timeline
    catalogue = timeline.catalogue
    ranker = RecommendRanker(
        OnnxNetwork(bundle.graphs), bundle.vocabulary, catalogue, RecommendCandidates(catalogue)
    )
    # While the window holds a user's whole past, any earlier moment can be asked about.
    is_whole = np.bincount(timeline.users)[timeline.users] <= 100
    for label in np.flatnonzero(is_whole & (timeline.earlier > 0))[::97]:
        for timed in (True, False):
            # The store has every event, and scoring reads the crowd as it stands.
            offline = ranker.rank([replace(timeline.request(label, timed), now=clock.END_OF_TIME)])
            response = await unsteered.recommend(
                timeline.user_ids[timeline.users[label]],
                include_current_place=True,
                include_closed=True,
                max_per_brand=0,
                request_time=clock.timestamp(timeline.events[label - 1].time),
                visit_time=clock.timestamp(timeline.events[label].time) if timed else None,
            )
            assert ids(response) == [catalogue.places[row].place_id for row in offline.rows[0]]
            scores = [entry.score for entry in response.places]
            np.testing.assert_allclose(scores, np.exp(offline.log_scores[0]), rtol=1e-4)


@pytest.mark.parametrize("kind", ["time", "last"])
def test_scrambled_test_rows_change_neither_the_model_nor_its_first_predictions(city, kind):
    honest = RecommendTask(city, Split(kind), Vocabulary({}))
    is_test, chance = iter(honest.timeline.parts == TEST), np.random.default_rng(0)

    def scramble(event):
        other = city.places[chance.integers(len(city.places))].place_id
        return event._replace(subject=other) if next(is_test) else event

    check_ins = {user: list(map(scramble, events)) for user, events in city.check_ins.items()}
    canary = RecommendTask(replace(city, check_ins=check_ins), Split(kind), Vocabulary({}))
    spec = parse_spec("caran:epochs=2,least_steps=0", RecommendTask.models)
    models = [train(task, spec, seed=0) for task in (honest, canary)]
    torch.testing.assert_close(*(model.state_dict() for model in models), rtol=0, atol=0)

    labels = honest.timeline.labels(TEST)
    firsts = labels[honest.timeline.parts[labels - 1] != TEST]
    assert (honest.timeline.rows[firsts] != canary.timeline.rows[firsts]).mean() > 0.9
    lists = []
    for task, model in zip((honest, canary), models, strict=True):
        task.timeline.count_users(until=0)
        # With the crowd as it was at the cut: later on, it rightly has others' test events.
        cut = int(task.timeline.times[labels].min()) - 1
        requests = [replace(task.timeline.request(label, True), now=cut) for label in firsts]
        lists.append(ranked(TorchNetwork(model, best_device()), task, requests).log_scores)
    np.testing.assert_array_equal(*lists)


def test_tables_kept_on_the_device_give_the_same_lists_and_follow_the_catalogue(
    city, trained_models
):
    """The GPU's path, with the CPU as its device."""
    store = ModelStore(trained_models)
    bundle = store.open("recommend", store.deployment("recommend").live)
    timeline = RecommendTask(city, Split(shares=(1, 1)), bundle.vocabulary).timeline
    catalogue, requests = (
        timeline.catalogue,
        [timeline.request(n, True) for n in range(5, 2000, 99)],
    )
    plain, resident = (
        RecommendRanker(network, bundle.vocabulary, catalogue, RecommendCandidates(catalogue, 0))
        for network in (OnnxNetwork(bundle.graphs), ResidentNetwork(bundle.graphs, "cpu"))
    )
    before = resident.rank(requests)
    for number in range(600):
        catalogue.put(place(f"new-{number}", category="Bar", private=False), visitor_count=200)
    after = resident.rank(requests)
    assert not np.array_equal(before.log_scores, after.log_scores)
    np.testing.assert_array_equal(after.log_scores, plain.rank(requests).log_scores)
