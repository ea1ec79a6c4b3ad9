"""What is asked of a Suggest model."""

from dataclasses import dataclass

from wherenext.ranking.history import History


@dataclass(slots=True)
class SuggestInput:
    history: History
    time: int
    locations: bytes  # the request's, then each of the trail's events', packed
    prefix: str = ""  # folded
    limit: int = 10
