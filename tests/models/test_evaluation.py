import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from wherenext.cli.main import app
from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.domain.events import Event
from wherenext.errors import InvalidInput, WherenextError
from wherenext.models.data.timeline import TEST, TRAIN, VALIDATION, Split, Timeline
from wherenext.models.evaluation.evaluate import Evaluation, ViewResult, evaluate
from wherenext.models.evaluation.verdict import verdict_of
from wherenext.models.recommend.baselines import Popular
from wherenext.models.recommend.caran_paper import PaperConfig, printed_loss
from wherenext.models.recommend.task import AS_SERVED, RecommendTask
from wherenext.models.training.metrics import METRICS, MISS, Estimate, estimate, rank_among
from wherenext.models.training.task import parse_spec, variants
from wherenext.ranking.vocabulary import Vocabulary

NOTHING = np.zeros(0, np.int64)


def test_ties_count_against_the_model():
    scores = np.array([[3, 2, 2, 2, 1.0]] * 3)
    is_label = np.array([[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0] * 5], bool)
    assert rank_among(is_label, scores).tolist() == [1, 4, MISS]


def test_metrics_match_hand_arithmetic():
    means = {name: metric(np.array([1, 3, 7, MISS])).mean() for name, metric in METRICS.items()}
    expected = [1 / 4, 2 / 4, 3 / 4, (1 + 1 / 3 + 1 / 7) / 4, (1 + 1 / 2 + 1 / 3) / 4]
    assert list(means.values()) == pytest.approx(expected)


def test_intervals_resample_users_not_labels():
    values = np.repeat([0.0, 1.0] * 5, 100)
    few, many = estimate(values, np.repeat(np.arange(10), 100)), estimate(values, np.arange(1000))
    assert few.mean == many.mean == 0.5
    assert few.high - few.low > 0.5 and many.high - many.low < 0.07


def test_the_splits_divide_as_documented():
    by_user = {"a": [Event(t, "p") for t in range(1, 9)], "b": [Event(t, "p") for t in (9, 10)]}
    assert Timeline(by_user, Split("time")).parts.tolist() == [TRAIN] * 8 + [VALIDATION, TEST]
    assert Timeline(by_user, Split("last")).parts.tolist() == [TRAIN] * 6 + [VALIDATION, TEST] * 2
    dated = Timeline(by_user, Split(validation_from=3, test_from=8))
    assert (dated.labels(VALIDATION).tolist(), dated.labels(TEST).tolist()) == (
        [2, 3, 4, 5, 6],
        [7, 9],
    )


def test_the_printed_loss_is_equation_12():
    logs, negatives = torch.tensor([[0.5, 0.3, 0.15, 0.05]]).log(), torch.tensor([[1, 2, 3]])
    loss = printed_loss(logs, torch.tensor([0]), negatives, negatives < 3)
    assert loss.item() == pytest.approx(-np.log(0.5 * 0.7 * 0.85))


def test_a_score_that_is_not_finite_fails_the_run(city, monkeypatch):
    honest = Popular.forward
    monkeypatch.setattr(Popular, "forward", lambda *inputs: (honest(*inputs) - 1).sqrt())
    with pytest.raises(WherenextError, match="not finite"):
        evaluate(RecommendTask(city, Split(), Vocabulary({})), ["popular"], TEST, [0], NOTHING)


@pytest.mark.parametrize("model_name", ["carrot", "caran:widht=3", "caran:width=wide"])
def test_a_bad_model_spec_is_named(model_name):
    with pytest.raises(InvalidInput, match=model_name.split("=")[0].split(":")[-1]):
        parse_spec(model_name, RecommendTask.models)


def test_every_ablation_and_sweep_is_a_valid_recipe():
    model_names = [
        v
        for name in ("caran", "caran-paper:epochs=1")
        for v in variants(name, RecommendTask.models, True, True)
    ]
    configs = [parse_spec(model_name, RecommendTask.models).config for model_name in model_names]
    assert {config.negatives for config in configs if isinstance(config, PaperConfig)} == {
        1,
        10,
        20,
        40,
    }
    assert sum(not (config.weather or config.positions) for config in configs) == 2


def test_evaluate_reports_every_view_beside_the_baselines(city_folder, tmp_path):
    rows = (city_folder / "checkins.csv").read_text().splitlines()
    (tmp_path / "listed.csv").write_text("\n".join([rows[0], *rows[-20:]]))
    options = [f"--labels={tmp_path}/listed.csv", f"--report={tmp_path}/report.html", "--json"]
    model = "caran:epochs=2,least_steps=300"
    run = CliRunner().invoke(app, ["evaluate", f"--data={city_folder}", "--model", model, *options])
    views, verdict = (json.loads(run.stdout)[key] for key in ("views", "verdict"))

    assert next(iter(views)) == "visit time withheld"
    given = views["visit time given"]
    assert list(given["models"]) == [model, *RecommendTask.baselines, "fallback"]
    assert given["over_best_baseline"][model]["mrr@10"]["low"] > 0
    assert given["labels"] == views["returns"]["labels"] + views["first-ever visits"]["labels"]
    assert views["listed labels, time given"]["labels"] == 20
    withheld = views["visit time withheld"]["models"][model]["mrr@10"]
    assert withheld["mean"] < given["models"][model]["mrr@10"]["mean"]
    page = (tmp_path / "report.html").read_text()
    assert "Attention of" in page and page.count("data:image/png") == len(views) + 1
    assert verdict["model"] == model and [s["view"] for s in verdict["standings"]] == list(views)
    assert page.index(verdict["headline"]) < page.index("<table")


def test_chosen_views_have_the_figures_of_a_whole_run_and_cost_only_their_questions(
    city, monkeypatch
):
    task = RecommendTask(city, Split("last"), Vocabulary({}))
    whole = evaluate(task, ["fallback"], TEST, [0], NOTHING).views
    asked, ranks = [], task.ranks
    monkeypatch.setattr(task, "ranks", lambda *given: asked.append(given) or ranks(*given))
    some = evaluate(task, ["fallback"], TEST, [0], NOTHING, only_views=["returns,"]).views
    assert some == {"returns, time withheld": whole["returns, time withheld"]}
    assert sum(len(labels) for _, labels, *_ in asked) == len(city.check_ins)
    with pytest.raises(InvalidInput, match="They are: visit time withheld; "):
        evaluate(task, ["fallback"], TEST, [0], NOTHING, only_views=["retruns"])
    with pytest.raises(InvalidInput, match="no label is in any of these views"):
        evaluate(task, ["fallback"], TEST, [0], NOTHING, only_views=["listed"])


def test_as_served_a_list_leaves_out_where_the_user_is(city):
    stays = {u: [*es, es[-1]._replace(time=es[-1].time + 1)] for u, es in city.check_ins.items()}
    task = RecommendTask(replace(city, check_ins=stays), Split("last"), Vocabulary({}))
    chosen = ["visit time withheld", AS_SERVED]
    views = evaluate(
        task, ["tuned-counts", "fallback"], TEST, [0], NOTHING, only_views=chosen
    ).views
    for name in ("tuned-counts", "fallback"):
        bare, served = (views[view].models[name]["recall@10"].mean for view in chosen)
        assert bare > 0.5 and served == 0


def test_as_served_a_view_steers_the_fallback(city):
    views = {
        user: [Event(events[-1].time - 1, f"view:{events[-1].subject}")]
        for user, events in city.check_ins.items()
    }
    task = RecommendTask(replace(city, interactions=views), Split("last"), Vocabulary({}))
    labels = task.timeline.labels(TEST)
    labels = labels[task.timeline.first_ever[labels]]
    bare, served = (task.ranks(None, labels, as_served=each) < MISS for each in (False, True))
    assert len(labels) > 10 and bare.mean() < 0.3 and served.mean() > 0.7


def test_newcomers_are_the_labels_with_one_to_three_earlier_visits(city):
    few = {user: events[: n % 8] for n, (user, events) in enumerate(city.check_ins.items())}
    task = RecommendTask(replace(city, check_ins=few), Split("last"), Vocabulary({}))
    views = evaluate(task, ["popular"], TEST, [0], NOTHING, only_views=["1 to 3"]).views
    assert [view.labels for view in views.values()] == [3 * 120 // 8] * 2


@pytest.mark.parametrize(
    ("lead", "users", "headline", "words"),
    [
        ((0.03, 0.02, 0.04), 500, "caran is worth serving here.", "0.030 less. That is beyond"),
        ((0.01, -0.01, 0.03), 500, "caran is not shown to be worth serving here.", "within noise"),
        ((-0.03, -0.04, -0.02), 500, "caran is not worth serving here.", "0.030 more"),
        ((0.3, 0.2, 0.4), 5, "There is too little data to judge caran.", "too few users"),
    ],
)
def test_the_verdict_rests_on_lists_as_served(lead, users, headline, words):
    def view(lead):
        scores = {"caran": 0.4 + lead[0], "markov": 0.4, "fallback": 0.35}
        models = {name: {"mrr@10": Estimate(score, 0, 1)} for name, score in scores.items()}
        return ViewResult(900, users, models, "markov", {"caran": {"mrr@10": Estimate(*lead)}})

    views = {"visit time withheld": view((0.2, 0.1, 0.3)), AS_SERVED: view(lead)}
    verdict = verdict_of(Evaluation(views, {}))
    assert verdict.headline == headline and words in verdict.explanation
    assert "markov, has 0.400" in verdict.explanation and "has 0.350" in verdict.explanation


def test_counting_on_nyc_agrees_with_an_independent_count(real_data):
    nyc = read_folder(real_data / "nyc")
    task = RecommendTask(nyc, Split("last"), Vocabulary({}))
    view = evaluate(task, ["own-counts"], TEST, [0], NOTHING).views["visit time given"]
    hits = 0
    for events in nyc.check_ins.values():
        counts = {}
        for age, event in enumerate(reversed(events[-101:-1])):
            counts[event.subject] = counts.get(event.subject, 0) + 1 - age / 1000
        hits += events[-1].subject == max(counts, key=counts.get)
    assert view.labels == 1083
    assert view.models["own-counts"]["recall@1"].mean == pytest.approx(hits / 1083, abs=0.003)
    assert (
        clock.iso(min(events[0].time for events in nyc.check_ins.values()))
        == "2012-04-03T18:00:00Z"
    )


def test_listed_queries_are_reported_apart_and_a_list_of_none_is_refused(city_folder, tmp_path):
    def views_with(rows):
        (tmp_path / "listed.csv").write_text("\n".join([header, *rows]))
        options = ["--task=suggest", "--model=own-history", "--no-baselines", "--json"]
        options += f"--data={city_folder}", f"--labels={tmp_path}/listed.csv"
        run = CliRunner().invoke(app, ["evaluate", *options], catch_exceptions=False)
        return json.loads(run.stdout)["views"]

    header, *rows = (city_folder / "queries.csv").read_text().splitlines()
    views = views_with(rows[-20:])
    assert [views[f"listed labels, prefix {n}"]["labels"] for n in (0, 1, 3)] == [20] * 3
    assert views["prefix 0"]["labels"] > 200
    with pytest.raises(InvalidInput, match="none of the events"):
        views_with(rows[:20])
