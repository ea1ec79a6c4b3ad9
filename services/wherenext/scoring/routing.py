"""Sends each question of a batch to the live model, the one on trial, or the fallback."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wherenext.errors import UnreadableFormat
from wherenext.ranking.base import Network, Ranking
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle
from wherenext.registry.deployment import CONTROL
from wherenext.v1.recommender_pb2 import SOURCE_FALLBACK, SOURCE_MODEL


@dataclass(eq=False)
class ModelVariant:
    """One way of answering."""

    version: str
    network: Network
    bundle: Bundle | None = None
    ranker: Any = None


def stable_share(user_hash: bytes, start: int) -> float:
    """0 to 1, the same for a user on every replica. Each `start` gives an independent one."""
    return int.from_bytes(user_hash[start : start + 4]) / 2**32


class Router:
    def __init__(
        self,
        counting: Network,
        ranker_of: Callable[[Network, Vocabulary], Any],
        probe: Callable[[], Any],
    ) -> None:
        self._ranker_of, self._probe = ranker_of, probe
        self.fallback, self.control = ModelVariant("", counting), ModelVariant(CONTROL, counting)
        self.live, self.trial, self.share = self.fallback, self.fallback, 0.0
        self.rebuild()

    def warm(self, arm: ModelVariant) -> ModelVariant:
        """An arm serves only once it has answered a question."""
        arm.ranker = self._ranker_of(
            arm.network, arm.bundle.vocabulary if arm.bundle else Vocabulary({})
        )
        if not np.isfinite(arm.ranker.rank([self._probe()]).log_scores).all():
            raise UnreadableFormat("its scores are not finite")
        return arm

    def rebuild(self) -> None:
        for arm in {self.fallback, self.control, self.live, self.trial}:
            self.warm(arm)

    def arm_for(self, user_hash: bytes, question: Any) -> ModelVariant:
        if not len(question.history.times):
            return self.fallback
        return self.trial if self.share and stable_share(user_hash, 4) < self.share else self.live


def answer_all(
    questions: Sequence[Any],
    arms: Sequence[ModelVariant],
    write: Callable[[list[int], Ranking], list[Any]],
) -> list[Any]:
    """One run for each arm. `write` takes the questions' indices and their ranking."""
    groups = defaultdict(list)
    for index, arm in enumerate(arms):
        groups[arm].append(index)
    responses: list[Any] = [None] * len(questions)
    for arm, indices in groups.items():
        ranking = arm.ranker.rank([questions[index] for index in indices])
        for index, response in zip(indices, write(indices, ranking), strict=True):
            response.source = SOURCE_MODEL if arm.bundle else SOURCE_FALLBACK
            response.model_version = arm.version
            responses[index] = response
    return responses
