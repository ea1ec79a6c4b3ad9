"""Which bundles serve, worked out from a list of decisions that only ever grows.

Nothing is overwritten, so the trainer and a person can both act at once, on any file store.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field

from wherenext.common import clock
from wherenext.common.formats import Format

DECISION_FORMAT: Format[dict[str, Any]] = Format("a decision", migrations=())
CONTROL = "counting"  # in place of a version: a trial of the fallback
RELATED = "related"  # in place of a version, in the log of Related's lists

Action = Literal["won", "held back", "trained", "promoted", "rolled back", "resumed", "tried"]


class Decision(BaseModel):
    """`won` and `held back` are the trainer's; the rest are a person's."""

    format_version: int = Field(default_factory=lambda: DECISION_FORMAT.version)
    action: Action
    time_micros: int = Field(default_factory=clock.now)
    version: str = ""
    against: str = ""  # the live version that a candidate was compared with
    share: float = 0  # of the users, for a trial
    reason: str = ""
    figures: dict[str, Any] = {}


@dataclass
class Deployment:
    history: list[str] = field(default_factory=list)  # the versions that a rollback steps through
    is_held: bool = False  # by a rollback, until a person promotes or resumes
    trial: str = ""
    share: float = 0

    @property
    def live(self) -> str:
        return self.history[-1] if self.history else ""


@dataclass
class Trial:
    """A span in which the same users had the same version on trial."""

    version: str
    share: float
    start_micros: int
    end_micros: int = 0  # while it runs

    def ran_at(self, time: int) -> bool:
        return self.start_micros <= time < (self.end_micros or clock.END_OF_TIME)


def deployment_after(decisions: Iterable[Decision]) -> Deployment:
    state = Deployment()
    for decision in decisions:
        _apply(decision, state)
    return state


def latest_trial(decisions: Iterable[Decision]) -> Trial | None:
    state, trial = Deployment(), None
    for decision in decisions:
        before = state.trial, state.share
        _apply(decision, state)
        if (state.trial, state.share) == before:
            continue
        if state.trial:
            trial = Trial(state.trial, state.share, decision.time_micros)
        elif trial:
            trial.end_micros = decision.time_micros
    return trial


def stable_share(user_hash: bytes, start: int) -> float:
    """0 to 1, the same for a user on every replica. Each `start` gives an independent one."""
    return int.from_bytes(user_hash[start : start + 4]) / 2**32


def is_on_trial(user_hash: bytes, share: float) -> bool:
    return share > 0 and stable_share(user_hash, 4) < share


def _apply(decision: Decision, state: Deployment) -> None:
    match decision.action:
        # A win over a model that is no longer the live one proves nothing.
        case "won" if not state.is_held and decision.against == state.live:
            state.history.append(decision.version)
        case "trained" | "promoted":
            state.history = [v for v in state.history if v != decision.version]
            state.history.append(decision.version)
            state.is_held = False
        case "rolled back":
            while state.history and state.live != decision.version:
                state.history.pop()
            state.is_held = True
        case "resumed":
            state.is_held = False
        case "tried":
            state.trial, state.share = decision.version, decision.share
    if state.trial == state.live:
        state.trial, state.share = "", 0
