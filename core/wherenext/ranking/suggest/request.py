"""What is asked of a Suggest model."""

from dataclasses import dataclass, field

from wherenext.ranking.history import History
from wherenext.ranking.suggest.dismissals import NO_DISMISSALS, Dismissals
from wherenext.ranking.suggest.own_phrases import OwnPhrase


@dataclass(slots=True)
class SuggestInput:
    history: History
    time: int
    locations: bytes  # the request's, then each event's, as query_location packs them
    prefix: str = ""  # folded
    limit: int = 10
    # By row. It must have those of the history that the catalogue lacks.
    own: dict[int, OwnPhrase] = field(default_factory=dict)
    dismissed: Dismissals = NO_DISMISSALS
