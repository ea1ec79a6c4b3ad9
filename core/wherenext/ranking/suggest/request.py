"""What is asked of a Suggest model."""

from dataclasses import dataclass

from wherenext.domain.unverified import MARK
from wherenext.ranking.history import History


def query_text(subject: str) -> str:
    """To its author, a query is the same whether or not a backend vouched for it."""
    return subject.removeprefix(MARK)


@dataclass(slots=True)
class SuggestInput:
    history: History
    time: int
    locations: bytes  # the request's, then each event's, as query_location packs them
    prefix: str = ""  # folded
    limit: int = 10
