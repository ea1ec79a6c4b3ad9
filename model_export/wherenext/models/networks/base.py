"""What every model is, baselines included."""

from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional as F

from wherenext.common.arrays import Floats, Ints
from wherenext.ranking.base import REFUSED, Network
from wherenext.ranking.vocabulary import Vocabulary

Named = TypeVar("Named", bound=NamedTuple)


class Config(BaseModel):
    """How a model is trained. Each model's own config adds its shape and sets its defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    epochs: int = Field(0, ge=0)
    least_steps: int = Field(0, ge=0)  # small data gets smaller batches, to reach this many
    seconds: float = Field(0, ge=0)  # the schedule is compressed to end within this; 0 for no limit
    batch_size: int = Field(512, ge=1)
    learning_rate: float = Field(4e-3, gt=0)
    weight_decay: float = Field(0, ge=0)
    muon: bool = False  # that optimizer for the hidden layers, which then need fewer steps
    judged_from: float = Field(0, ge=0, le=1)  # the share of the schedule before any validation
    one_cycle: bool = True  # otherwise the rate is constant
    averaging: float = Field(0, ge=0, le=1)  # the share of all steps that averaged weights span
    sampled: int = Field(0, ge=0)  # about how many candidates a softmax covers; 0 for all


class Model(nn.Module):
    """Scores the user's own items, then the candidates. The items are places or phrases."""

    config_type: ClassVar[type[Config]] = Config
    # Settings that `evaluate` tries on request.
    ablations: ClassVar[tuple[str, ...]] = ()
    sweeps: ClassVar[tuple[str, ...]] = ()
    reads_crowd = False  # as a Network does

    def __init__(self, vocabulary: Vocabulary, config: Any) -> None:
        super().__init__()
        self.config = config

    def calibrate(self, timeline: Any) -> None:
        """Sets the buffers that are computed from the training events, and not learnt."""

    def hidden_matrices(self) -> list[Tensor]:
        layers = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        return [layer.weight for layer in layers if min(layer.weight.shape) >= 8]

    def encode(self, features: Any) -> Tensor:
        """One vector for each item: (P, d)."""
        raise NotImplementedError

    def forward(self, context: Any, choices: Any) -> Tensor:
        """Logits: (B, S + C)."""
        raise NotImplementedError

    def loss(self, context: Any, choices: Any, weights: Tensor, labels: Tensor) -> Tensor:
        """`weights` (S + C) is the log of how many items each sampled choice stands for."""
        logits = torch.where(choices.allowed, self(context, choices) + weights, REFUSED)
        return F.cross_entropy(logits, labels)

    def log_probabilities(self, context: Any, choices: Any) -> Tensor:
        return torch.where(choices.allowed, self(context, choices), REFUSED).log_softmax(1)


class TorchNetwork(Network):
    """Lets a ranker run a model that has not been exported."""

    def __init__(self, model: Model, device: torch.device | str) -> None:
        self._model, self._device = model, device
        self.reads_crowd = model.reads_crowd

    @torch.no_grad()
    def encode(self, features: Any) -> Floats:
        return self._model.encode(tensors(features, self._device)).cpu().numpy()

    @torch.no_grad()
    def top(self, context: Any, choices: Any, k: int) -> tuple[Floats, Ints]:
        inputs = tensors(context, self._device), tensors(choices, self._device)
        scores, columns = self._model.log_probabilities(*inputs).topk(k)
        return scores.cpu().numpy(), columns.cpu().numpy()

    @torch.no_grad()
    def scores(self, context: Any, choices: Any) -> Floats:
        inputs = tensors(context, self._device), tensors(choices, self._device)
        return self._model.log_probabilities(*inputs).cpu().numpy()


def tensors(arrays: Named, device: torch.device | str = "cpu") -> Any:
    """The same named tuple, of tensors."""
    return arrays._make(torch.as_tensor(array, device=device) for array in arrays)
