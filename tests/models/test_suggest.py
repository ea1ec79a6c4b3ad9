"""One contract for every Suggest model, baselines included."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.builders import MADRID, NOW, query
from tests.support.cuda_kernels import nodes_without_a_cuda_kernel
from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.domain.events import Event
from wherenext.domain.text import fold
from wherenext.domain.window import Window, parse_window
from wherenext.models.data.timeline import TEST, Split
from wherenext.models.evaluation.evaluate import evaluate
from wherenext.models.networks.base import TorchNetwork
from wherenext.models.suggest.task import SuggestTask
from wherenext.models.training.pipeline import exported, train
from wherenext.models.training.task import parse_spec, variants
from wherenext.ranking.onnx import OnnxNetwork
from wherenext.ranking.suggest.inputs import build_suggest_context
from wherenext.ranking.suggest.own_phrases import FIRST_PRIVATE_ROW, QueryReader
from wherenext.ranking.suggest.ranker import SuggestRanker
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.model_store import ModelStore
from wherenext.scoring.requests import suggest_input
from wherenext.v1.recommender_pb2 import SuggestRequest
from wherenext.v1.resources_pb2 import Route

QUICK = ":epochs=1,least_steps=60"
# Minutes before the request.
HISTORIES = {
    "empty": [],
    "single": [3],
    "one session": range(1, 40, 5),
    "many sessions": [day * 1440 + minute for day in range(40) for minute in range(day % 7)],
}


@pytest.fixture(scope="module")
def task(city):
    return SuggestTask(city, Split(), Vocabulary({}))


@pytest.fixture(scope="module", params=list(SuggestTask.models))
def trained(request, task):
    model_name = request.param + QUICK * request.param.endswith("rnn")
    model = train(task, parse_spec(model_name, task.models), seed=0)
    return model, exported(task, model)


@pytest.fixture(scope="module")
def networks(trained):
    return OnnxNetwork(trained[1]), TorchNetwork(trained[0], "cpu")


def search_after(task, minutes, texts=None, **fields):
    phrases = task.timeline.phrases
    texts = texts or [*phrases.keys[1:20], "never seen"]
    made = [
        query("", texts[n % len(texts)], -m, location=MADRID if n % 3 else None)
        for n, m in enumerate(minutes)
    ]
    window = Window().merged(Event.of_query(each, NOW) for each in made)
    return suggest_input(
        SuggestRequest(**fields), parse_window(window.encode()), QueryReader(phrases), NOW
    )


def ranked(network, task, searches):
    return SuggestRanker(network, task.timeline.vocabulary, task.timeline.phrases).rank(searches)


@pytest.mark.parametrize("names", [[name] for name in HISTORIES] + [list(HISTORIES) * 3])
@pytest.mark.parametrize("prefix", ["", "go"])
def test_onnx_equals_torch_alone_and_in_a_batch(networks, task, names, prefix):
    route = Route(destination=MADRID, travel_mode="driving")
    searches = [search_after(task, HISTORIES[name], prefix=prefix, route=route) for name in names]
    onnx, reference = (ranked(network, task, searches) for network in networks)
    assert np.isfinite(onnx.log_scores).all() and onnx.rows.all()
    np.testing.assert_allclose(onnx.log_scores, reference.log_scores, atol=1e-3)
    alone = [ranked(networks[0], task, [search]).log_scores[0] for search in searches]
    np.testing.assert_allclose(onnx.log_scores, alone, atol=1e-3)


def test_every_node_has_a_cuda_kernel(trained):
    assert set().union(*map(nodes_without_a_cuda_kernel, trained[1].values())) == set()


def test_sessions_end_after_thirty_idle_minutes(task):
    search = search_after(task, [1, 31, 62, 63, 500])
    sessions = build_suggest_context([search], task.timeline.phrases).sessions[0]
    assert [[visit for visit in line if visit] for line in sessions.tolist() if any(line)] == [
        [5],
        [4, 3],
        [2, 1],
    ]


@pytest.fixture(scope="module")
def live(trained_models):
    store = ModelStore(trained_models)
    return store.open("suggest", store.deployment("suggest").live)


def test_text_never_seen_in_training_informs_the_model(city, live):
    task = SuggestTask(city, Split(), live.vocabulary)
    scores = [
        ranked(
            OnnxNetwork(live.graphs), task, [search_after(task, [2], [text], prefix="go")]
        ).log_scores
        for text in ("resturants", "musems")
    ]
    assert np.abs(scores[0] - scores[1]).max() > 1e-3


def test_a_private_phrase_is_ranked_as_training_ranks_one_that_has_a_row(city, live):
    task, network = SuggestTask(city, Split(), live.vocabulary), OnnxNetwork(live.graphs)
    windows = [["resturants", "Go Home", "go home!"], ["go karts", "museum", "resturants"]]

    def ranking():
        searches = [
            search_after(task, range(9), texts, prefix="go", limit=100) for texts in windows
        ]
        return ranked(network, task, searches)

    served = ranking()
    task.timeline.phrases.rows_of(text for texts in windows for text in texts)
    trained = ranking()
    assert served.rows.max() >= FIRST_PRIVATE_ROW > trained.rows.max()
    np.testing.assert_array_equal(served.columns, trained.columns)
    np.testing.assert_allclose(served.log_scores, trained.log_scores, atol=1e-5)


def test_a_bundle_holds_no_private_query(city, live):
    searchers = {}
    for user, events in city.queries.items():
        for event in events:
            searchers.setdefault(fold(event.subject), set()).add(user)
    listed = {fold(text) for p in city.places if not p.private for text in (p.name, p.category)}
    private = {key for key, users in searchers.items() if len(users) < 5} - listed
    assert private and private.isdisjoint(live.vocabulary.names["phrases"])


async def test_the_served_ranking_equals_the_offline_one(served, city, live):
    task = SuggestTask(city, Split(shares=(1, 1)), live.vocabulary)
    searches, network = task.timeline, OnnxNetwork(live.graphs)
    is_whole = np.bincount(searches.users)[searches.users] <= 100
    for label in np.flatnonzero(is_whole & (searches.earlier > 0))[::97].tolist():
        made, search = searches.events[label].as_query(""), searches.request(label, typed=label % 3)
        search.time -= 1  # or the window would hold the label
        offline = ranked(network, task, [search])
        texts = await served.suggest(
            searches.user_ids[searches.users[label]],
            made.text[: label % 3],
            request_time=clock.timestamp(search.time),
            location=made.location,
            route=made.route,
        )
        assert list(map(fold, texts)) == [
            searches.phrases.keys[row] for row in offline.rows[0] if row
        ]


def test_scrambled_test_rows_do_not_change_the_model(city, task):
    is_test = iter(task.timeline.parts == TEST)
    queries = {
        user: [
            e._replace(subject=city.places[e.time % 400].name) if next(is_test) else e
            for e in events
        ]
        for user, events in city.queries.items()
    }
    tasks = [
        SuggestTask(replace(city, queries=q), Split(), Vocabulary({}))
        for q in (city.queries, queries)
    ]
    spec = parse_spec("hca-rnn:epochs=2,least_steps=0", task.models)
    torch.testing.assert_close(
        *(train(t, spec, seed=0).state_dict() for t in tasks), rtol=0, atol=0
    )


def test_evaluate_covers_prefixes_keystrokes_and_ablations(task):
    model_names = [
        *variants("hca-rnn:epochs=1,least_steps=0", task.models, True, False),
        "own-history",
    ]
    views = evaluate(task, model_names, TEST, [0], np.zeros(0, np.int64)).views
    assert list(views) == ["prefix 0", "prefix 1", "prefix 3"]
    means = [view.models["own-history"]["mrr@10"].mean for view in views.values()]
    assert means == sorted(means)
    saved = [figures["keystrokes saved"].mean for figures in views["prefix 0"].models.values()]
    assert len(set(saved)) == 6 and all(0.5 < share < 1 for share in saved)


def test_on_trivago_the_model_is_no_worse_than_the_best_baseline(real_data):
    task = SuggestTask(read_folder(real_data / "trivago"), Split(), Vocabulary({}))
    model_names = ["hca-rnn", "most-popular", "followers", "own-history"]
    for view in evaluate(task, model_names, TEST, [0], np.zeros(0, np.int64)).views.values():
        # With so few labels the interval spans 0, so its lower end gets a margin.
        assert view.over_best_baseline["hca-rnn"]["mrr@10"].low > -0.03
