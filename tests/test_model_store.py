"""The model store and the archive, on a folder and on a local S3 server."""

import json
import secrets

import fsspec
import pytest
from moto.server import ThreadedMotoServer
from typer.testing import CliRunner

from tests.support import NOW, check_in, place, query
from wherenext.cli.main import app
from wherenext.common import clock
from wherenext.datasets.dataset import events_by_user
from wherenext.domain.window import Event, user_hash
from wherenext.errors import InvalidInput, UnreadableFormat
from wherenext.process.supervisor import free_ports
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle, Manifest
from wherenext.registry.deployment import Decision
from wherenext.registry.model_store import KEPT_BUNDLES, ModelStore
from wherenext.storage.archive import Archive
from wherenext.storage.files import Folder
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.records import pack
from wherenext.trainer.archiver.copy import archive_log
from wherenext.trainer.erasure import ErasureCutoffs
from wherenext.trainer.training_set import read_training_set
from wherenext.v1.resources_pb2 import Place


@pytest.fixture(scope="module")
def s3():
    [port] = free_ports(1)
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        fsspec.filesystem("s3").mkdir("bucket")
        yield "s3://bucket"
    server.stop()


@pytest.fixture(params=["folder", "s3"])
def url(request, tmp_path):
    root = request.getfixturevalue("s3") if request.param == "s3" else tmp_path
    return f"{root}/{secrets.token_hex(4)}"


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
    store.folder.write(manifest, b'{"format_version": 2}')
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


async def test_the_archive_resumes_and_gives_back_what_was_logged(url, tmp_path):
    log, archive = SqliteLog(tmp_path / "log"), Archive(url)
    visits = [check_in(f"u{n % 3}", f"p{n}", -n, event_id=str(n) * (n % 2)) for n in range(20)]
    updates = [place("p1", private=False), Place(place_id="p1", hidden=True)]
    await log.append(pack("check_ins", None, visits[:10], NOW) + pack("places", None, updates, NOW))
    assert [await archive_log(log, archive) for _ in range(2)] == [12, 0]
    await log.append(
        pack("check_ins", None, visits[5:], NOW) + pack("queries", None, [query("u0", "パン")], NOW)
    )
    assert await archive_log(log, Archive(url)) == 16
    await log.aclose()

    def expected(some):
        return events_by_user((user_hash(v.user_id).hex(), Event.of_check_in(v, NOW)) for v in some)

    dataset = read_training_set(archive, ErasureCutoffs({}, 0), max_events=100)
    assert dataset.check_ins == expected(visits)
    assert [[e.as_query("u0") for e in events] for events in dataset.queries.values()] == [
        [query("u0", "パン")]
    ]
    assert dataset.catalogue().places[1] == place("p1", private=False, hidden=True)
    assert read_training_set(archive, ErasureCutoffs({}, 0), max_events=4).check_ins == expected(
        visits[:4]
    )


def test_an_archive_from_a_later_release_is_refused(url):
    Folder(url).write("FORMAT", b"2")
    with pytest.raises(UnreadableFormat, match="upgrade"):
        Archive(url)
