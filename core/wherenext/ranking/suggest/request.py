"""What is asked of a Suggest model."""

from dataclasses import dataclass

from wherenext.ranking.history import Trail


@dataclass(slots=True)
class Search:
    trail: Trail
    time: int
    whereabouts: bytes  # the request's, then each of the trail's events', packed
    prefix: str = ""  # folded
    limit: int = 10
