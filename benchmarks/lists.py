"""Counts what would embarrass a list, for every user of a data folder, with and without the rules.

It needs no Kafka or Valkey: each call is checked, ranked and answered in this process.
"""

from collections import Counter
from pathlib import Path

import numpy as np
import typer

from benchmarks.local_scoring import LocalScoring
from wherenext.common import clock
from wherenext.common.console import print_table
from wherenext.datasets.folder import read_folder
from wherenext.v1.recommender_pb2 import RecommendRequest

_SHUT_AT_NIGHT = {"Mall", "Department Store", "Museum", "Art Museum", "Bank", "Post Office"}
WITHOUT_RULES = {"include_current_place": True, "include_closed": True, "max_per_brand": 0}


def main(data: Path, models: Path | None = None):
    dataset = read_folder(data)
    scoring = LocalScoring(dataset, models)
    counts = [
        _faults(scoring, dataset, ranker, switches)
        for ranker in scoring.rankers.values()
        for switches in (WITHOUT_RULES, {})
    ]
    header = [f"{name}{rules}" for name in scoring.rankers for rules in (", no rules", "")]
    rows = [(fault, *(f"{each[fault]:,}" for each in counts)) for fault in counts[0]]
    print_table(("Users who get", *header), rows, f"Of {len(dataset.check_ins):,} ({dataset.name})")


def _faults(scoring, dataset, ranker, switches):
    catalogue, faults = scoring.catalogue, Counter()
    for user, events in dataset.check_ins.items():
        last, visited = events[-1], {event.subject for event in events}
        now, at = last.time + clock.MINUTE, catalogue.rows[last.subject]
        minutes = int(catalogue.local_minutes(np.array([[at]]), np.array([now]))[0, 0])
        night = clock.timestamp(now + (3 * 60 - minutes) % (24 * 60) * clock.MINUTE)
        questions = (
            {},
            {"exclude_visited": True},
            {"exclude_visited": True, "visit_time": night},
            {"exclude_visited": True, "categories": ["Coffee Shop"]},
        )
        asked = [RecommendRequest(user_id=user, **each, **switches) for each in questions]
        usual, new, late, coffee = (each.places for each in scoring.answer(ranker, asked, now))
        names = Counter(place.name for place in coffee if place.name)
        for fault, has_it in {
            "where they are, a minute after a check-in": last.subject in _ids(usual),
            "a visited place, with exclude_visited": bool(visited & _ids(new)),
            "a new mall, museum or bank at 3 am": any(p.category in _SHUT_AT_NIGHT for p in late),
            "three or more new coffee shops of one name": max(names.values(), default=0) > 2,
            "fewer than ten places": min(map(len, (usual, new, late))) < 10,
        }.items():
            faults[fault] += has_it
    return faults


def _ids(places):
    return {place.place_id for place in places}


if __name__ == "__main__":
    typer.run(main)
