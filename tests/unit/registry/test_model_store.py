"""The model store, on a folder and on a local S3 server."""

import json

import pytest
from typer.testing import CliRunner

from wherenext.cli.main import app
from wherenext.common import clock
from wherenext.errors import InvalidInput, UnreadableFormat
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import BUNDLE_FORMAT, Bundle, Manifest
from wherenext.registry.deployment import Decision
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
