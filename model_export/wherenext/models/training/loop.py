"""The training loop that every model shares."""

import copy
import math
import time
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.common.arrays import Ints
from wherenext.common.console import say, tracked
from wherenext.errors import WherenextError
from wherenext.models.networks.base import Config, Model

_GRACE = 0.05


class BatchSource(Protocol):
    """The training examples of one task."""

    def __len__(self) -> int: ...

    def loss(self, examples: Ints, random: np.random.Generator) -> Tensor: ...


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    model: Model,
    batches: BatchSource,
    validate: Callable[[], float] | None,
    schedule: Config,
    seed: int,
) -> None:
    """Keeps the weights of the epoch that scored best on validation; without one, the last."""
    random = np.random.default_rng(seed)
    wanted = max(len(batches) / schedule.batch_size, schedule.least_steps / schedule.epochs)
    steps_per_epoch = min(math.ceil(wanted), len(batches))
    steps = schedule.epochs * steps_per_epoch
    weights: list[Tensor] = list(model.parameters())
    optimizers = _optimizers(model, schedule)
    averages = [weight.detach().clone() for weight in weights]
    best_score, best_state = 0.0, model.state_dict()
    step, done, started = 0, 0.0, time.monotonic()

    for epoch in range(1, schedule.epochs + 1):
        model.train()
        order = np.array_split(random.permutation(len(batches)), steps_per_epoch)
        for examples in tracked(order, f"epoch {epoch}/{schedule.epochs}", steps_per_epoch):
            rate = _one_cycle(done) if schedule.one_cycle else 1.0
            model.zero_grad()
            batches.loss(examples, random).backward()
            nn.utils.clip_grad_norm_(weights, 5.0, foreach=True)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate
                optimizer.step()

            # Progress is by steps, or by the clock if the steps would overrun the time limit.
            step, before = step + 1, done
            spent = (time.monotonic() - started) / schedule.seconds if schedule.seconds else 0
            done = max(step / steps, (spent - _GRACE) / (1 - _GRACE))
            step_weight = min((done - before) / schedule.averaging, 1) if schedule.averaging else 1
            with torch.no_grad():
                torch._foreach_lerp_(averages, weights, max(step_weight, 1 / step))
            if done >= 1:
                break

        if done < schedule.judged_from:
            continue
        model.eval()
        _swap_weights(weights, averages)
        score = validate() if validate else 0.0
        say(
            f"  epoch {epoch}/{schedule.epochs}"
            + (f": validation MRR@10 {score:.4f}" if validate else "")
        )
        if score >= best_score:
            best_score, best_state = score, copy.deepcopy(model.state_dict())
        _swap_weights(weights, averages)
        if done >= 1:
            break

    model.load_state_dict(best_state)
    if not all(weight.isfinite().all() for weight in weights):
        raise WherenextError("training diverged: the weights are not finite")


def _optimizers(model: Model, schedule: Config) -> list[torch.optim.Optimizer]:
    rate, decay = schedule.learning_rate, schedule.weight_decay
    matrices = model.hidden_matrices() if schedule.muon else []
    others = [weight for weight in model.parameters() if all(weight is not m for m in matrices)]
    adam = torch.optim.AdamW(others, rate, weight_decay=decay, fused=True)
    if not matrices:
        return [adam]
    return [adam, torch.optim.Muon(matrices, rate * 4 / 3, decay, adjust_lr_fn="match_rms_adamw")]


def _one_cycle(done: float) -> float:
    warm_up = 0.1
    if done < warm_up:
        return 0.05 + 0.95 * done / warm_up
    return (1 + math.cos(math.pi * (done - warm_up) / (1 - warm_up))) / 2


def _swap_weights(weights: list[Tensor], averages: list[Tensor]) -> None:
    for weight, average in zip(weights, averages, strict=True):
        weight.data, average.data = average.data, weight.data
