"""The model store, on a folder and on a local S3 server."""

import json

import pytest
from typer.testing import CliRunner

from wherenext.cli.main import app
from wherenext.common import clock
from wherenext.errors import InvalidInput, UnreadableFormat
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import BUNDLE_FORMAT, Bundle, Manifest
from wherenext.registry.deployment import Decision, Trial, latest_trial
from wherenext.registry.model_store import KEPT_BUNDLES, ModelStore


def add(store, action=None, **fields):
    times = {"held_out_from_micros": 1, "trained_through_micros": 2}
    manifest = Manifest(task="recommend", model="m", data="d", settings={}, metrics={}, **times)
    version = store.add(Bundle(manifest, Vocabulary({"places": ["é"]}), {"top": b"graph"})).version
    if action:
        store.record("recommend", Decision(action=action, version=version, **fields))
    return version


def models(url, *arguments):
    environment = {"WHERENEXT_MODELS_URL": url}
    run = CliRunner().invoke(
        app, ["models", *arguments, "--json"], env=environment, catch_exceptions=False
    )
    return json.loads(run.stdout)


def live(url):
    return ModelStore(url).deployment("recommend").live


def test_a_bundle_comes_back_whole_or_not_at_all(url):
    store = ModelStore(url)
    version = add(store)
    bundle = ModelStore(url).open("recommend", version)
    assert (bundle.graphs, bundle.vocabulary.place("é")) == ({"top": b"graph"}, 1)

    manifest, graph, _ = store.folder.names("recommend/bundles")
    store.folder.write(graph, b"grap")
    with pytest.raises(UnreadableFormat, match="checksum"):
        store.open("recommend", version)
    store.folder.write(manifest, b'{"format_version": 99}')
    with pytest.raises(UnreadableFormat, match="upgrade"):
        store.open("recommend", version)
    store.folder.delete(manifest)  # as a trainer that was killed leaves it
    assert store.versions("recommend") == []


def test_a_rollback_stands_until_a_person_lifts_it(url):
    store = ModelStore(url)
    first = add(store, "won")
    second = add(store, "won", against=first)
    assert [entry["version"] for entry in models(url) if entry["live"]] == [second]
    models(url, "rollback")
    add(store, "won", against=first)
    assert live(url) == first
    with pytest.raises(InvalidInput, match="no bundle"):
        models(url, "rollback")

    models(url, "resume")
    assert live(url) == first
    fourth = add(store, "won", against=first)
    assert live(url) == fourth
    models(url, "promote", second)
    assert [d["action"] for d in models(url, "show", second)["decisions"]] == ["won", "promoted"]
    models(url, "rollback")
    assert live(url) == fourth and len(models(url, "history")) == 8


def test_of_two_runs_that_beat_the_same_model_only_the_first_counts(url):
    store = ModelStore(url)
    old = add(store, "trained")
    first, _ = add(store, "won", against=old), add(ModelStore(url), "won", against=old)
    assert live(url) == first


def test_pruning_spares_what_serves(url):
    store = ModelStore(url)
    serving, tried = add(store, "trained"), add(store, "tried", share=0.1)
    for _ in range(KEPT_BUNDLES + 3):
        add(store, "held back")
    assert store.prune("recommend", clock.now())
    assert KEPT_BUNDLES <= len(store.versions("recommend")) <= KEPT_BUNDLES + 2
    store.prune("recommend", clock.now() + 31 * clock.DAY)
    assert {name.split("/")[2] for name in store.folder.names("recommend/bundles")} == {
        serving,
        tried,
    }


def test_an_older_bundle_is_migrated_with_its_files(tmp_path, monkeypatch):
    def migrate(stored):
        fields, files = stored
        return fields | {"data": "migrated"}, files | {"top.onnx": files["top.onnx"] + b" 2"}

    version = add(store := ModelStore(tmp_path))
    monkeypatch.setattr(BUNDLE_FORMAT, "migrations", [*BUNDLE_FORMAT.migrations, migrate])
    for _ in range(2):  # erasing a user stores it again, which must not migrate it twice
        bundle = store.open("recommend", version)
        assert (bundle.graphs, store.manifest("recommend", version).data) == (
            {"top": b"graph 2"},
            "migrated",
        )
        store.add(bundle)


def test_a_trial_lasts_through_new_live_models_and_starts_again_with_a_new_share():
    def trial_after(*steps):
        return latest_trial(
            Decision(action=action, version=version, share=share, time_micros=time)
            for time, (action, version, share) in enumerate(steps, 1)
        )

    steps = [("tried", "b", 0.1), ("trained", "a", 0), ("tried", "b", 0.1)]
    assert trial_after() is None and trial_after(*steps) == Trial("b", 0.1, 1)
    assert trial_after(*steps, ("tried", "b", 0.5)) == Trial("b", 0.5, 4)
    for end in (("tried", "", 0), ("promoted", "b", 0)):
        assert trial_after(*steps, end, ("trained", "c", 0)) == Trial("b", 0.1, 1, 4)


def test_the_list_compares_only_figures_of_the_same_labels_and_says_why_one_lost(tmp_path):
    def figures(own, **rivals):
        leads = {name: own - score for name, score in rivals.items()}
        intervals = {n: {"mean": x, "low": x - 0.01, "high": x + 0.01} for n, x in leads.items()}
        return {"labels": 1200, "mrr@10": {"candidate": own, **rivals}, "lead": intervals}

    store = ModelStore(tmp_path / "models")
    first = add(store, "won", figures=figures(0.321, fallback=0.3))
    lost = figures(0.45, fallback=0.4, live=0.5)
    second = add(store, "held back", figures=lost, reason="it may be worse than live")
    shown = CliRunner().invoke(app, ["models", f"--home={tmp_path}"]).stdout
    rows = {line.split()[1]: line for line in shown.splitlines() if line.startswith("recommend")}
    assert "+0.021 (+0.011 to +0.031) over fallback" in rows[first] and "0.321" not in shown
    assert "held back" in rows[second] and "-0.050 (-0.060 to -0.040) over live" in rows[second]
    assert (
        f"{second} was held back: it may be worse than live. MRR@10 on the same 1,200 labels: "
        "live 0.500, candidate 0.450, fallback 0.400."
    ) in shown
