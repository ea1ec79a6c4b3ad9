"""What is asked of a Recommend model, in the catalogue's rows."""

from dataclasses import dataclass, fields
from operator import attrgetter
from typing import NamedTuple

from wherenext.common import geo
from wherenext.common.arrays import Floats, Ints
from wherenext.ranking.base import EVERYTHING
from wherenext.ranking.catalogue import Position
from wherenext.ranking.history import History
from wherenext.ranking.recommend.cues import NO_CUES, Cues
from wherenext.ranking.recommend.filters import Filters as Filters
from wherenext.ranking.recommend.paging import Page
from wherenext.ranking.recommend.past import NO_INTERACTIONS, Interactions


class Rules(NamedTuple):
    """What makes a ranking fit to show. With none set, it is left as the papers would score it."""

    current_place: int = 0  # the row to leave out
    minds_hours: bool = False  # leaves out what is closed, and puts back what probably is
    only_open: bool = False
    max_per_brand: int = 0
    keeps_all: bool = False  # the current place and closed ones come last, and are not left out


NO_RULES = Rules()


class Boosts(NamedTuple):
    rows: Ints  # ascending
    log_factors: Floats


@dataclass(slots=True)
class RecommendInput:
    user: int  # in the model's vocabulary; 0 for someone new
    history: History  # of check-ins
    time: int
    timed: bool = False  # "where at `time`", not "where next, from `time` on"
    here: Position | None = None  # what to rank around. None: the last check-in
    weather: int | None = None  # None: as observed
    filters: Filters | None = None
    limit: int = 10
    interactions: Interactions = NO_INTERACTIONS
    now: int = 0  # when it is asked, which is `time` unless it is `timed`

    # The rest is for `ListMaker` and for responses. No model reads it.
    position: geo.Point | None = None  # what distances are from: where the user is, if known
    rules: Rules = NO_RULES
    boosts: Boosts | None = None
    page: Page | None = None
    cues: Cues = NO_CUES
    subject: int = 0  # the row that a Related is about
    cut_to: int = 0  # the list's length, while `limit` asks a ranker for every score
    next_page_token: str = ""  # set by `ListMaker`

    def for_every_score(self) -> "RecommendInput":
        copy = RecommendInput(*_values_of(self))  # `replace` takes five times as long
        copy.limit, copy.cut_to = EVERYTHING, self.limit
        return copy


_values_of = attrgetter(*(field.name for field in fields(RecommendInput)))
