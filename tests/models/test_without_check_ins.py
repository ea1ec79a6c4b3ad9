"""A team whose app has views and requests for directions, and no check-ins."""

import asyncio
import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tests.support.api import running_embedded
from wherenext.cli.main import app
from wherenext.common import clock
from wherenext.datasets.dataset import count_events
from wherenext.datasets.folder import read_folder
from wherenext.domain.events import Event
from wherenext.local.launch import _tasks_to_train
from wherenext.models.data.targets import target_events, target_kind
from wherenext.registry.deployment import Decision
from wherenext.registry.model_store import ModelStore
from wherenext.settings import Settings
from wherenext.trainer.held_out import Minimum, NotEnough
from wherenext.trainer.mixed_events import divide, predicted_events
from wherenext.trainer.run import run_once
from wherenext.trainer.schedule import is_due, progress
from wherenext.v1.recommender_pb2 import SOURCE_FALLBACK, SOURCE_MODEL

LEAST = Minimum(labels=500, users=20)


@pytest.fixture(scope="module")
def folder(city_folder, tmp_path_factory):
    """The city's check-ins as requests for directions, and every fifth as a view."""
    folder = tmp_path_factory.mktemp("no-check-ins")
    header, *rows = (city_folder / "checkins.csv").read_text().splitlines()
    rows = (f"{row},{'navigate' if n % 5 else 'viewed'}" for n, row in enumerate(rows))
    (folder / "interactions.csv").write_text("\n".join([f"{header},action", *rows]))
    (folder / "places.csv").write_bytes((city_folder / "places.csv").read_bytes())
    return folder


@pytest.fixture(scope="module")
def team(folder):
    return read_folder(folder)


def newest(by_user):
    return max(events[-1].time for events in by_user.values() if events)


def flooded(dataset, field, subject, end, size=80_000):
    flood = [Event(end - size + n, subject, str(n)) for n in range(size)]
    return replace(dataset, **{field: getattr(dataset, field) | {"flood": flood}})


@pytest.mark.slow
async def test_the_trainer_promotes_a_model_that_then_answers(team, tmp_path):
    some = replace(team, interactions=dict(list(team.interactions.items())[:50]))
    async with running_embedded(tmp_path, dataset=some) as api:
        assert (await api.recommend("user-1")).source == SOURCE_FALLBACK
        # A baseline goes the same way as a network, and is ten times as quick to export.
        report = await asyncio.to_thread(run_once, api.settings, ["tuned-counts"])
        [decision] = report["decisions"]
        assert (decision["action"], decision["figures"]["target"]) == ("won", "directions")
        await api.settle()
        answer = await api.recommend("user-1")
    assert (answer.source, answer.model_version) == (SOURCE_MODEL, decision["version"])
    assert len(answer.places) == 10


def test_train_and_evaluate_take_such_a_folder(folder, team, tmp_path):
    def run(*arguments):
        options = f"--data={folder}", "--model=tuned-counts", "--json"
        done = CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False)
        return json.loads(done.stdout)

    store = ModelStore(tmp_path / "models")
    assert _tasks_to_train(store, team, 5000) == ["recommend"]
    assert _tasks_to_train(store, team, count_events(team.interactions)) == []
    [bundle] = run("train", f"--home={tmp_path}")
    assert bundle["live"] and bundle["metrics"]["mrr@10"] > 0.2

    listed = f"--labels={folder}/interactions.csv"
    result = run("evaluate", "--no-baselines", "--view=time given", listed)
    given, same = (result["views"][f"{n} time given"] for n in ("visit", "listed labels,"))
    assert result["target"] == "directions" and given == same
    assert given["models"]["tuned-counts"]["mrr@10"]["mean"] > 0.2


@pytest.mark.parametrize(
    ("field", "subject"),
    [("interactions", "view:p"), ("interactions", "directions:p"), ("check_ins", "p")],
)
@pytest.mark.parametrize("days_ago", [0, 20])
def test_a_flood_of_any_kind_neither_changes_the_target_nor_fills_a_part(
    team, field, subject, days_ago
):
    small = replace(team, interactions=dict(list(team.interactions.items())[:60]))
    end = newest(small.interactions) - days_ago * clock.DAY
    calm, calm_split = divide("recommend", small, 0, LEAST)
    kept, split = divide("recommend", flooded(small, field, subject, end, 30_000), 0, LEAST)
    assert target_kind(kept) == target_kind(calm) == "directions"
    assert abs(split.test_from - calm_split.test_from) < 2 * clock.DAY

    for start, stop in ((0, split.validation_from), (split.test_from, clock.END_OF_TIME)):
        counts = {
            user: sum(start <= e.time < stop and e.subject[:4] == subject[:4] for e in events)
            for user, events in getattr(kept, field).items()
        }
        assert counts["flood"] <= max(sum(counts.values()) / 10 + 1, 10)


def test_a_flood_of_views_neither_makes_training_due_nor_stands_in_for_new_labels(team, tmp_path):
    store, settings = ModelStore(tmp_path), Settings(home=tmp_path)
    end = newest(team.interactions) - 6 * clock.DAY
    by_user = {u: [e for e in events if e.time <= end] for u, events in team.interactions.items()}
    earlier = replace(team, interactions=by_user)
    figures = progress(predicted_events("recommend", earlier, LEAST), settings)
    store.record("recommend", Decision(action="held back", figures=figures))

    flood = flooded(earlier, "interactions", "view:p", end + clock.DAY)
    assert target_kind(flood) == "view"  # if it were taken as it came
    assert not is_due("recommend", flood, store, settings)
    with pytest.raises(NotEnough, match=r"from 0 users.*of the kind directions"):
        divide("recommend", flood, end, LEAST)
    assert is_due("recommend", team, store, settings)


def test_a_users_only_request_for_directions_is_a_label_if_a_view_came_before(team):
    by_user = {f"u{n}": [Event(n + 1, "view:p"), Event(n + 2, "directions:p")] for n in range(1600)}
    kept, split = divide("recommend", replace(team, interactions=by_user), 0, LEAST)
    assert sum(es[0].time >= split.test_from for es in target_events(kept).values()) >= 500
