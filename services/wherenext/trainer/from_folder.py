"""Trains on a data folder, and makes the bundles live."""

from collections.abc import Sequence

from wherenext.common.console import say
from wherenext.datasets.dataset import Dataset
from wherenext.errors import InvalidInput
from wherenext.models.tasks import spec_and_task
from wherenext.models.training.pipeline import train_bundle
from wherenext.registry.bundle import DEFAULT_MODELS, Manifest
from wherenext.registry.deployment import Decision
from wherenext.registry.model_store import ModelStore


def train_and_publish(
    dataset: Dataset, store: ModelStore, model_names: Sequence[str], seed: int
) -> list[Manifest]:
    """With no models named, the default of each task that the dataset has events for."""
    model_names = model_names or [DEFAULT_MODELS[task] for task in dataset.tasks()]
    published, failures = [], []
    for spec, task in [spec_and_task(model_name) for model_name in model_names]:
        try:
            published.append(manifest := store.add(train_bundle(task, dataset, spec, seed)))
        except InvalidInput as error:  # too little data for one task must not hold up the other
            failures.append(str(error))
        else:
            store.record(task.name, Decision(action="trained", version=manifest.version))
    if not published:
        raise InvalidInput("; ".join(failures) or f"{dataset.name} has no events to train on")
    for failure in failures:
        say(f"Skipped: {failure}")
    return published
