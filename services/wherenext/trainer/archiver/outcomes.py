"""What became of each list that one user was served: whether an event followed it, and hit it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wherenext.common import clock
from wherenext.domain.kinds import INTERACTIONS, EventKind, TaskName

_LIST_LASTS = clock.DAY
_SCREEN_LOADS_IN = 5 * clock.SECOND
_MOST_STANDING = 32  # bounds the work for a caller who names a new surface each time


class Page(NamedTuple):
    """One response. The pages of a list share its id."""

    time: int
    list_id: str  # empty if an earlier release served it
    task: TaskName
    surface: str
    version: str
    items: Sequence[str]
    user: bytes  # who asked; after a login, their events may be another user's


class Reaction(NamedTuple):
    time: int
    list_id: str
    kind: EventKind
    item: str | None  # as a list names it; None for a dismissal, which is never a hit


@dataclass(eq=False)
class Outcome:
    first: Page
    screen: int  # the time of the first of the lists that were loaded together with this one
    shown: dict[str, int] = field(default_factory=dict)  # when each item first was
    is_followed: bool = False
    is_hit: bool = False


def outcomes(pages: Iterable[Page], reactions: Iterable[Reaction]) -> list[Outcome]:
    """An event that names a list can hit only that one. Any other can hit all that stand.

    A list stands for a day, until its surface shows another or the predicted event has come.
    """
    by_page = _lists(sorted(pages))
    named = {page.list_id: outcome for page, outcome in by_page if page.list_id}
    # At equal times the event sorts first, so it does not count as following the list.
    timeline = [(each.time, None, each) for each in reactions] + [
        (page.time, outcome, None) for page, outcome in by_page
    ]
    standing: dict[Outcome, int] = {}  # until when
    for time, outcome, reaction in sorted(timeline, key=lambda entry: (entry[0], not entry[2])):
        standing = {each: end for each, end in standing.items() if time <= end}
        if outcome:
            standing = {each: end for each, end in standing.items() if not _replaces(outcome, each)}
            standing[outcome] = time + _LIST_LASTS
            if len(standing) > _MOST_STANDING:
                del standing[next(iter(standing))]
        elif reaction:
            for each in [each for each in standing if each.first.task == reaction.kind.task]:
                each.is_followed = True
                if not reaction.list_id and reaction.item in each.shown:
                    each.is_hit |= each.shown[reaction.item] < time
                if reaction.kind is not INTERACTIONS:
                    del standing[each]
            if source := named.get(reaction.list_id):
                source.is_followed = True
                source.is_hit |= _holds(source, reaction)
    return list(dict.fromkeys(outcome for _, outcome in by_page))


def _lists(pages: list[Page]) -> list[tuple[Page, Outcome]]:
    lists: dict[object, Outcome] = {}
    screens: dict[TaskName, int] = {}
    by_page = []
    for page in pages:
        key = page.list_id or (page.time, page.task)
        if key not in lists:
            if page.time - screens.get(page.task, 0) > _SCREEN_LOADS_IN:
                screens[page.task] = page.time
            lists[key] = Outcome(page, screens[page.task])
        for item in page.items:
            lists[key].shown.setdefault(item, page.time)
        by_page.append((page, lists[key]))
    return by_page


def _replaces(new: Outcome, old: Outcome) -> bool:
    task, surface = new.first.task, new.first.surface
    # Unnamed lists that load together are a feed's rows. In a search box they are keystrokes.
    are_rows = task == "recommend" and not surface and new.screen == old.screen
    return (task, surface) == (old.first.task, old.first.surface) and not are_rows


def _holds(source: Outcome, reaction: Reaction) -> bool:
    # A search box lists texts, so only the app knows which place a suggestion led to.
    is_from_a_suggestion = (source.first.task, reaction.kind.task) == ("suggest", "recommend")
    return reaction.item is not None and (is_from_a_suggestion or reaction.item in source.shown)
