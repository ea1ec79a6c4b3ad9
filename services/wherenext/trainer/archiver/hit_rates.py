"""How often served lists held what their users went on to choose: by version, surface and trial."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from wherenext.common import clock
from wherenext.domain.kinds import TaskName
from wherenext.registry.deployment import RELATED, Trial, is_on_trial
from wherenext.storage.archive import Archive
from wherenext.trainer.archiver.lift import lift
from wherenext.trainer.archiver.outcomes import Outcome, outcomes
from wherenext.trainer.archiver.recent import recent_activity

PERIOD = 7 * clock.DAY
# Surfaces are callers' text and become Prometheus labels, so those with few users share one name.
MAX_SURFACES, OTHER_SURFACES = 20, "(other)"


class _Showing(NamedTuple):
    """Lists that a user got within moments count once, as hit if any of them was."""

    task: TaskName
    surface: str | None  # None for all together
    version: str
    user: bytes
    time: int


_Results = dict[_Showing, tuple[bool, bool]]  # whether each was followed, and hit


def hit_rates(archive: Archive, trials: Mapping[TaskName, Trial], now: int) -> dict[str, Any]:
    """Over the last seven days."""
    lists = [each for user in recent_activity(archive, now - PERIOD) for each in outcomes(*user)]
    named = _most_used_surfaces(lists)
    results: _Results = {}
    for each in lists:
        page = each.first
        is_named = (page.task, page.surface) in named
        for surface in (None, page.surface if is_named else OTHER_SURFACES):
            showing = _Showing(page.task, surface, page.version, page.user, each.screen)
            is_followed, is_hit = results.get(showing, (False, False))
            results[showing] = is_followed or each.is_followed, is_hit or each.is_hit
    rates = _rates(results)
    return {
        "rates": [rate for rate in rates if "surface" not in rate],
        "surfaces": [rate for rate in rates if "surface" in rate],
        "trials": [
            {"task": task, **asdict(trial), "lifts": list(_lifts(results, task, trial))}
            for task, trial in trials.items()
            if (trial.end_micros or now) > now - PERIOD
        ],
    }


def _most_used_surfaces(lists: Iterable[Outcome]) -> set[tuple[TaskName, str]]:
    """By their users and not their lists, so that one caller cannot push the others out."""
    users: dict[TaskName, Counter[str]] = defaultdict(Counter)
    for task, surface, _ in sorted({(o.first.task, o.first.surface, o.first.user) for o in lists}):
        users[task][surface] += 1
    return {(task, name) for task in users for name, _ in users[task].most_common(MAX_SURFACES)}


def _rates(results: _Results) -> list[dict[str, Any]]:
    groups: dict[tuple[TaskName, str | None, str], list[_Showing]] = defaultdict(list)
    for showing in sorted(results, key=lambda each: (each.task, each.surface or "", each.time)):
        groups[showing.task, showing.surface, showing.version].append(showing)
    return [
        {
            "task": task,
            **({} if surface is None else {"surface": surface}),
            "version": version,
            "first_micros": showings[0].time,
            "last_micros": showings[-1].time,
            "users": len({each.user for each in showings}),
            **_counts([results[each] for each in showings]),
        }
        for (task, surface, version), showings in groups.items()
    ]


def _counts(results: Sequence[tuple[bool, bool]]) -> dict[str, int]:
    followed, hits = map(sum, zip(*results, strict=True))
    return {"served": len(results), "followed": followed, "hits": hits}


def _lifts(results: _Results, task: TaskName, trial: Trial) -> Iterator[dict[str, Any]]:
    """Users count for the side that they were assigned to, even where the fallback answered them:
    two models may leave different users to it."""
    by_surface: dict[str | None, dict[bytes, list[tuple[bool, bool]]]] = {None: defaultdict(list)}
    has_served = False
    for showing, result in results.items():
        if showing.task == task and showing.version != RELATED and trial.ran_at(showing.time):
            by_surface.setdefault(showing.surface, defaultdict(list))[showing.user].append(result)
            has_served |= showing.version == trial.version
    for surface in sorted(by_surface, key=lambda name: name or "") if has_served else ():
        counts = {user: _counts(each) for user, each in by_surface[surface].items()}
        for base in ("followed", "served"):
            sides: dict[bool, list[float]] = {True: [], False: []}
            for user, own in counts.items():
                if own[base]:
                    sides[is_on_trial(user, trial.share)].append(own["hits"] / own[base])
            if all(sides.values()):
                yield {"surface": surface, "of": base, **lift(sides[True], sides[False])}
