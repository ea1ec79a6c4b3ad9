"""What is asked of a Suggest model."""

from dataclasses import dataclass

from wherenext.ranking.history import History


@dataclass(slots=True)
class SuggestInput:
    history: History
    time: int
    locations: bytes  # the request's, then each event's, as query_location packs them
    prefix: str = ""  # folded
    limit: int = 10
