"""The CUDA path: where its nodes run, whether it ranks as the CPU does, and its rate.

It needs no Kafka or Valkey. It exits with 1 if a node falls back or the lists differ.
"""

import json
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import typer

from benchmarks import world
from benchmarks.world_questions import catalogue_of, requests_of
from wherenext.common import clock
from wherenext.datasets import synthetic
from wherenext.datasets.folder import read_folder
from wherenext.domain.query_location import padded
from wherenext.domain.window import Window, parse_window
from wherenext.process.supervisor import WHERENEXT
from wherenext.ranking.history import History
from wherenext.ranking.onnx import (
    PROVIDERS,
    OnnxNetwork,
    ResidentNetwork,
    open_session,
    require_device,
)
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.inputs import place_features
from wherenext.ranking.recommend.ranker import RecommendRanker
from wherenext.ranking.suggest.catalogue import PhraseCatalogue
from wherenext.ranking.suggest.inputs import phrase_features
from wherenext.ranking.suggest.ranker import SuggestRanker
from wherenext.ranking.suggest.request import SuggestInput
from wherenext.registry.model_store import ModelStore

_SHAPE_VALUES = 8  # ONNX Runtime works out shapes on the CPU by design, since the host needs them


def main(
    data: Path | None = None,
    home: Path = Path(".wherenext/gpu-check"),
    device: str = "cuda",
    places: int = 122_000,
    batch: int = 1024,
):
    """Trains unless the home has models. Without data: the generated city."""
    require_device(device)
    if data is None and not (data := home / synthetic.NAME).exists():
        synthetic.write_city(data, end=clock.now())
    dataset, store = read_folder(data), ModelStore(home / "models")
    if not store.deployment("suggest").live:
        subprocess.run([*WHERENEXT, "train", "--data", data, "--home", home], check=True)
    copies = world.copy_count(dataset, places)
    caran, hca = (store.open(t, store.deployment(t).live) for t in ("recommend", "suggest"))
    caran, catalogue = world.widened(caran, copies), catalogue_of(dataset, copies)
    phrases = PhraseCatalogue(catalogue)
    phrases.follow_catalogue()
    tasks = (
        (
            caran,
            partial(RecommendRanker, catalogue=catalogue, pool=RecommendCandidates(catalogue)),
            partial(place_features, catalogue),
            requests_of(dataset, catalogue, caran.vocabulary, batch, copies),
        ),
        (
            hca,
            partial(SuggestRanker, phrases=phrases),
            partial(phrase_features, phrases),
            _searches(dataset, phrases, batch),
        ),
    )
    print(f"{PROVIDERS[device]}, {len(catalogue.rows):,} places")
    passes = True
    for bundle, ranker_of, facts_of, requests in tasks:
        network = ResidentNetwork(bundle.graphs, device)
        here = ranker_of(OnnxNetwork(bundle.graphs), bundle.vocabulary)
        there = ranker_of(network, bundle.vocabulary)
        expected, found = here.rank(requests), there.rank(requests)
        same = (expected.rows == found.rows).mean()
        apart = np.abs(expected.log_scores - found.log_scores)[expected.rows > 0].max()
        context, choices, _ = here.inputs(requests[:64])
        feed = {**context._asdict(), **choices._asdict(), "k": np.array([10])}
        features = facts_of(bundle.vocabulary, np.arange(64))._asdict()
        strays = _on_the_cpu(bundle.graphs["top"], feed, device)
        strays += _on_the_cpu(bundle.graphs["encode"], features, device)
        passes &= apart < 0.01 and same > 0.99 and not strays
        print(f"{bundle.manifest.model}: {same:.2%} as on the CPU, scores within {apart:.0e}")
        print(f"  nodes on the CPU, other than for shapes: {strays or 'none'}")
        for size in (1, 64, batch):
            some = requests[:size]
            engine = _rate(partial(_engine, network, there, *there.inputs(some)), size)
            whole = _rate(partial(there.rank, some), size)
            print(f"  batches of {size}: {engine:,.0f} lists/s; {whole:,.0f} with Python's inputs")
    raise typer.Exit(0 if passes else 1)


def _engine(network, ranker, context, choices, rows):
    """All that follows the choice of rows: sending, gathering, the model, and the lists back."""
    network.top(context, choices._replace(**ranker.gathered(context, rows)), 10)


def _searches(dataset, phrases, count):
    searches = []
    for number, events in enumerate(list(dataset.queries.values())[:count]):
        window = parse_window(Window().merged(events).encode())
        history = History.of_window(window, phrases.rows_of(window.subjects), None)
        prefix = phrases.keys[history.rows[0]][: number % 4]
        searches.append(SuggestInput(history, clock.now(), padded(b"", 1) + window.details, prefix))
    return (searches * count)[:count]


def _on_the_cpu(graph, arrays, device):
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = open_session(graph, device, options)
        session.run(None, {node.name: arrays[node.name] for node in session.get_inputs()})
        events = json.loads(Path(session.end_profiling()).read_text())
    return [
        f"{ran['op_name']}{ran['output_type_shape']}"
        for ran in (event["args"] for event in events if event["cat"] == "Node")
        if ran.get("provider", PROVIDERS[device]) != PROVIDERS[device]
        and any(np.prod(*output.values()) > _SHAPE_VALUES for output in ran["output_type_shape"])
    ]


def _rate(run, size):
    run()
    started, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < 1:
        run()
        runs += 1
    return runs * size / elapsed


if __name__ == "__main__":
    typer.run(main)
