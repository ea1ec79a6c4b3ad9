"""What the models themselves cost, on one core: caran-paper's export, and training."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import typer

from benchmarks import world
from benchmarks.peers.plain_paper import PlainPaper
from benchmarks.world_questions import catalogue_of, requests_of
from wherenext.common.console import print_table
from wherenext.datasets.folder import read_folder
from wherenext.models.data.timeline import TRAIN, Split
from wherenext.models.tasks import spec_and_task
from wherenext.models.training.loop import fit
from wherenext.models.training.pipeline import exported
from wherenext.ranking.onnx import OnnxNetwork
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.ranker import RecommendRanker
from wherenext.ranking.vocabulary import Vocabulary

_STEPS = 60


def main(data: Path):

    torch.set_num_threads(1)
    dataset = read_folder(data)
    _paper_beside_its_plain_export(dataset)
    rows = [_training_cost(dataset, copies) for copies in (1, world.copy_count(dataset, 122_000))]
    print_table(("Places", "ms a step of 256"), rows, "Training caran")


def _paper_beside_its_plain_export(dataset):

    task, model, _ = _briefly_trained("caran-paper:epochs=1", dataset)
    plain = PlainPaper(vocabulary := task.timeline.vocabulary, model.config)
    plain.load_state_dict(model.state_dict())
    catalogue = catalogue_of(dataset)
    requests, lists, rows = requests_of(dataset, catalogue, vocabulary, 200), [], []
    for name, each in (("Its plain export", plain), ("caran-paper", model)):
        network = OnnxNetwork(exported(task, each))
        ranker = RecommendRanker(network, vocabulary, catalogue, RecommendCandidates(catalogue))
        started = time.thread_time()
        lists.append(np.array([ranker.rank([request]).rows for request in requests]))
        ms = (time.thread_time() - started) / len(requests) * 1000
        rows.append((name, f"{ms:.2f}", f"{(lists[-1] == lists[0]).mean():.2%}"))
    print_table(("Graph", "ms a request", "Entries that are the same"), rows, "The paper's model")


def _training_cost(dataset, copies):
    places = [
        place for copy in range(copies) for place in world.copied_places(dataset.places, copy)
    ]
    check_ins = {
        world.copied_id(user, copy): world.copied_visits(events, copy)
        for copy in range(copies)
        for user, events in dataset.check_ins.items()
    }
    tiled = replace(dataset, places=places, check_ins=check_ins, queries={})
    *_, seconds_per_step = _briefly_trained("caran:epochs=1,least_steps=0", tiled)
    return f"{len(places):,}", f"{seconds_per_step * 1000:.0f}"


def _briefly_trained(model_name, dataset):
    spec, kind = spec_and_task(model_name)
    task, size = kind(dataset, Split(), Vocabulary({})), spec.config.batch_size
    model = spec.model_type(task.timeline.vocabulary, spec.config)
    model.calibrate(task.timeline)
    labels = np.random.default_rng(0).permutation(task.timeline.labels(TRAIN))
    batches = task.batches(model, labels[: _STEPS * size], torch.device("cpu"))
    started = time.perf_counter()
    fit(model, batches, None, spec.config, seed=0)
    return task, model, (time.perf_counter() - started) / (len(batches) / size)


if __name__ == "__main__":
    typer.run(main)
