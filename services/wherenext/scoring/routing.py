"""Sends each user to the live model, the one on trial, or the fallback."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from wherenext.errors import UnreadableFormat
from wherenext.ranking.base import Network, Ranker
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle
from wherenext.registry.deployment import CONTROL, is_on_trial

Input = TypeVar("Input")


@dataclass(eq=False)
class ModelVariant(Generic[Input]):
    """A trained model or, without a bundle, the fallback."""

    version: str
    bundle: Bundle | None
    ranker: Ranker[Input]


class Router(Generic[Input]):
    def __init__(
        self,
        fallback: Ranker[Input],
        ranker_of: Callable[[Network, Vocabulary], Ranker[Input]],
        empty_input: Callable[[], Input],
    ) -> None:
        self._ranker_of, self._empty_input = ranker_of, empty_input
        self.fallback = ModelVariant("", None, fallback)
        self.control = ModelVariant(CONTROL, None, fallback)
        self.live, self.trial, self.share = self.fallback, self.fallback, 0.0

    def variant(self, version: str, network: Network, bundle: Bundle) -> ModelVariant[Input]:
        """Warmed up and ready to serve. Raises for a model that cannot."""
        ranker = self._ranker_of(network, bundle.vocabulary)
        if not np.isfinite(ranker.rank([self._empty_input()]).log_scores).all():
            raise UnreadableFormat("its scores are not finite")
        return ModelVariant(version, bundle, ranker)

    def variant_for(
        self, user_hash: bytes, has_past_for: Callable[[Ranker[Input]], bool]
    ) -> ModelVariant[Input]:
        """A trial's control takes the users that the live model would have taken."""
        variant = self.trial if is_on_trial(user_hash, self.share) else self.live
        judge = self.live if variant is self.control else variant
        return variant if has_past_for(judge.ranker) else self.fallback
