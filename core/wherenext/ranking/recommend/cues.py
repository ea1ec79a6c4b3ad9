"""What a user has lately shown that they want: places that they looked at, and searches.

A cue fades with time, and ends with a visit that meets it. Its `odds` are on the scale of a
ranker's shares, where a user's likeliest place has about 0.2 and their tenth about 0.015.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from wherenext.common import clock
from wherenext.domain import query_location
from wherenext.domain.interactions import DIRECTIONS, DISMISS, INTERACTION_KINDS, SAVE, VIEW
from wherenext.domain.unverified import unmarked
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.history import History
from wherenext.ranking.recommend.past import Interactions, marked_rows
from wherenext.ranking.suggest.place_search import PlaceSearch, answers, search_key
from wherenext.v1.resources_pb2 import Location
from wherenext.v1.state_pb2 import StoredWindow

SEARCH = "search"


class Fading(NamedTuple):
    odds: float  # at first
    half_life: int
    alike: float = 0  # the odds of the place that is most like an interest's, against its own

    def after(self, age: int) -> float:
        return self.odds * math.exp2(-max(age, 0) / self.half_life)

    @property
    def life(self) -> int:
        return _HALF_LIVES * self.half_life


FADING = {
    VIEW: Fading(0.15, 12 * clock.HOUR, alike=0.35),
    SAVE: Fading(0.1, 7 * clock.DAY, alike=0.25),
    DIRECTIONS: Fading(0.4, 6 * clock.HOUR, alike=0.06),
    SEARCH: Fading(0.15, 12 * clock.HOUR),
}
_HALF_LIVES = 4  # then it counts no more
_REPEATS = 3  # the most that a cue's events add up to, in fresh ones
_SUPERSEDED = 0.6  # a factor for each newer cue of its kind
_LATEST = 20  # the events of a window that are read
_SEARCHES_READ, _MOST_SEARCHES, _LONGEST_QUERY = 6, 3, 80


class Interest(NamedTuple):
    kind: str  # a view, a save or a request for directions
    row: int
    odds: float


class Search(NamedTuple):
    text: str  # as it was last typed
    key: str  # see place_search
    odds: float
    location: Location | None  # where it was last made


class Cues(NamedTuple):
    """Each is strongest first."""

    interests: tuple[Interest, ...] = ()
    searches: tuple[Search, ...] = ()
    saved: Collection[int] = ()  # rows, however long ago


NO_CUES = Cues()


def read_cues(
    catalogue: Catalogue,
    index: PlaceSearch,
    history: History,
    interactions: Interactions,
    marks: StoredWindow,
    queries: StoredWindow,
    now: int,
    until: int | None,
) -> Cues:
    """`marks` is the window of interactions. Events after `until` do not count."""
    found = _searches(catalogue, index, queries, history, now, until)
    if not marks.subjects and not marks.older_subjects:
        return Cues(searches=found) if found else NO_CUES
    dismissed = set(marked_rows(marks, catalogue, DISMISS))
    if until is None or max(np.frombuffer(marks.subject_times, "<i8")[:1], default=0) <= until:
        saved = set(marked_rows(marks, catalogue, SAVE))
    else:
        saved = set(interactions.rows[interactions.kinds == INTERACTION_KINDS.index(SAVE)].tolist())
    return Cues(interests(catalogue, interactions, history, dismissed, now), found, saved)


def interests(
    catalogue: Catalogue, events: Interactions, history: History, dismissed: set[int], now: int
) -> tuple[Interest, ...]:
    if not len(events.rows):
        return ()
    visited = dict(zip(history.rows.tolist(), history.latest.tolist(), strict=True))
    ages: dict[str, dict[int, list[int]]] = {kind: {} for kind in INTERACTION_KINDS}
    read = 0
    for row, number, time in zip(*(column.tolist() for column in events), strict=True):
        kind, age = INTERACTION_KINDS[number], now - time
        read += kind != SAVE  # all of the window's saves are read
        if kind != SAVE and read > _LATEST:
            continue
        if age <= FADING[kind].life and time > visited.get(row, 0) and row not in dismissed:
            ages[kind].setdefault(row, []).append(age)
    found = [
        Interest(kind, row, _odds(kind, some, newer))
        for kind, by_row in ages.items()
        for newer, (row, some) in enumerate(it for it in by_row.items() if catalogue.shown[it[0]])
    ]
    return tuple(sorted(found, key=lambda it: -it.odds)[:_LATEST])


def _searches(
    catalogue: Catalogue,
    index: PlaceSearch,
    window: StoredWindow,
    history: History,
    now: int,
    until: int | None,
) -> tuple[Search, ...]:
    """A visit at a search's own time has met it, too."""
    times = np.frombuffer(window.times, "<i8")
    first = 0 if until is None else int(np.count_nonzero(times > until))
    oldest = now - FADING[SEARCH].life
    if first == len(times) or times[first] < oldest:
        return ()
    count = int(np.count_nonzero(history.times >= oldest))
    visits = history.times[:count].tolist(), history.rows[history.slots[:count]].tolist()
    places = [(time, catalogue.places[row]) for time, row in zip(*visits, strict=True)]

    met: dict[str, int] = {}  # by key: the time of the latest visit that answers it, or 0
    unmet: dict[str, list[int]] = {}  # by key: the numbers of its events since then
    subjects, slots = window.subjects, window.slots
    for number, time in enumerate(times[first : first + _LATEST].tolist(), first):
        if time < oldest:
            break
        text = unmarked(subjects[slots[number]])
        if len(text) > _LONGEST_QUERY or not (key := search_key(text)):
            continue
        if key not in met:
            if len(met) == _SEARCHES_READ:
                break
            met[key] = next((then for then, place in places if answers(place, key)), 0)
        if time > met[key]:
            unmet.setdefault(key, []).append(number)

    found: list[Search] = []
    for key, numbers in unmet.items():
        if not index.is_withheld(text := unmarked(subjects[slots[numbers[0]]])):
            odds = _odds(SEARCH, (now - times[numbers]).tolist(), len(found))
            found.append(Search(text, key, odds, _location(window, numbers[0])))
    return tuple(sorted(found, key=lambda it: -it.odds)[:_MOST_SEARCHES])


def _odds(kind: str, ages: list[int], newer: int) -> float:
    fading = FADING[kind]
    return sum(map(fading.after, ages[:_REPEATS])) * _SUPERSEDED**newer


def _location(window: StoredWindow, number: int) -> Location | None:
    if not window.details:
        return None
    latitude, longitude = query_location.columns(window.details)["position"][number].tolist()
    return None if math.isnan(latitude) else Location(latitude=latitude, longitude=longitude)
