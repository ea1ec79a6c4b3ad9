"""What training and evaluation need to know about Recommend or Suggest."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
from pydantic import ValidationError

from wherenext.common.arrays import Floats, Ints
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import TaskName
from wherenext.errors import InvalidInput
from wherenext.models.data.timeline import Split
from wherenext.models.networks.base import Config, Model
from wherenext.models.training.export import Sample
from wherenext.models.training.loop import BatchSource
from wherenext.ranking.vocabulary import Vocabulary


class View(NamedTuple):
    """The ranks of some labels, under one kind of request."""

    labels: Ints
    ranks: Ints
    extras: Mapping[str, Floats] = {}  # other metrics, with a value for each label


class Task(Protocol):
    name: ClassVar[TaskName]
    models: ClassVar[Mapping[str, type[Model]]]
    baselines: ClassVar[tuple[str, ...]]
    timeline: Any  # a Timeline with a vocabulary

    def __init__(self, dataset: Dataset, split: Split, known_before: Vocabulary) -> None: ...

    def batches(self, model: Model, labels: Ints, device: torch.device) -> BatchSource: ...

    def ranks(self, network: Any, labels: Ints) -> Ints:
        """Under the kind of request by which checkpoints are chosen."""

    def served_ranks(self, network: Any, labels: Ints) -> Ints:
        """Under the mix of requests by which a model is judged fit to serve.

        With None for the network, those of the fallback.
        """

    def views(self, network: Any, labels: Ints, listed: Ints) -> dict[str, View]: ...

    def sample(self, network: Any, labels: Ints) -> Sample: ...


class ModelSpec(NamedTuple):
    name: str
    model_type: type[Model]
    config: Config

    def within(self, seconds: float) -> "ModelSpec":
        return self._replace(config=self.config.model_copy(update={"seconds": seconds}))


def parse_spec(model_name: str, models: Mapping[str, type[Model]]) -> ModelSpec:
    """A model's name, then any settings: `caran:width=32,weather=false`."""
    name, _, listed = model_name.partition(":")
    if name not in models:
        raise InvalidInput(f"no model is named {name!r}: choose from {', '.join(models)}")
    settings = dict(pair.partition("=")[::2] for pair in listed.split(",") if pair)
    try:
        return ModelSpec(name, models[name], models[name].config_type.model_validate(settings))
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(f"{model_name}: {first['loc'][0]}: {first['msg']}") from None


def variants(
    model_name: str, models: Mapping[str, type[Model]], ablated: bool, swept: bool
) -> list[str]:
    """The name itself, then its model's ablations and sweeps."""
    model = parse_spec(model_name, models).model_type
    changes = [*(model.ablations if ablated else ()), *(model.sweeps if swept else ())]
    return [
        model_name,
        *(f"{model_name}{',' if ':' in model_name else ':'}{change}" for change in changes),
    ]
