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


def deployment_after(decisions: Iterable[Decision]) -> Deployment:
    state = Deployment()
    for decision in decisions:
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
    return state
