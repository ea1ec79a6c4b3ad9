"""Checks every filter against a pass over all of a large catalogue, and times it in this process.

The copies of the city are given hours and attributes, which real data of this size lacks.
"""

import gc
import random
import time
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np
import typer

from benchmarks import world
from benchmarks.local_scoring import LocalScoring
from wherenext.common import clock, geo
from wherenext.common.console import print_table
from wherenext.datasets.folder import read_folder
from wherenext.v1.recommender_pb2 import RecommendRequest
from wherenext.v1.resources_pb2 import Viewport

_NOW = 1_750_093_200 * clock.SECOND  # Monday 16 June 2025, 17:00 UTC
_OPEN, _SHUT = ("24/7", "24/7; Jan 1 off"), ("Th 10:00-11:00", "24/7; Jun 15-17 off")
_PAGES = 3


def main(data: Path, models: Path, places: int = 1_200_000, users: int = 20):
    dataset, chance = read_folder(data), random.Random(0)
    for place in dataset.places:
        place.opening_hours = chance.choice([*_OPEN, *_SHUT, *[""] * 6])
        place.attributes["wifi"] = "yes" if chance.random() < 0.05 else "no"
    scoring = LocalScoring(dataset, models, world.copy_count(dataset, places))
    facts, asking = Facts(scoring.catalogue), chance.sample(sorted(dataset.check_ins), users)
    gc.freeze()  # as the scoring service does
    rows = {}
    for user in asking:
        visited = [scoring.catalogue.rows[event.subject] for event in scoring.events_of(user)]
        for name, (fields, passes) in facts.questions(visited, chance).items():
            for column, ranker in enumerate(scoring.rankers.values()):
                request = RecommendRequest(user_id=user, **fields)
                pages, ms = _pages(scoring, ranker, request)
                own = scoring.history_of(user).rows
                row = rows.setdefault(name, [[], [], 0])
                row[column].append(ms)
                row[2] += not facts.is_right(request, pages, passes, own)
    table = [
        (name, f"{median(model):.1f}", f"{median(fallback):.1f}", f"{wrong} of {2 * users}")
        for name, (model, fallback, wrong) in rows.items()
    ]
    title = f"Median CPU ms of a first page ({len(scoring.catalogue.rows):,} places)"
    print_table(("Request", "Model", "Fallback", "Wrong lists"), table, title)


def _pages(scoring, ranker, request):
    """The first is asked for twice, so that its time is not that of filling a cache."""
    scoring.answer(ranker, [request], _NOW)
    started = time.thread_time()
    pages = scoring.answer(ranker, [request], _NOW)
    ms = (time.thread_time() - started) * 1000
    while len(pages) < _PAGES and pages[-1].next_page_token:
        request.page_token = pages[-1].next_page_token
        pages += scoring.answer(ranker, [request], _NOW)
    return pages, ms


class Facts:
    """By row, from the places' own messages."""

    def __init__(self, catalogue):
        self._catalogue, places = catalogue, catalogue.places
        self._degrees = np.array([(p.location.latitude, p.location.longitude) for p in places])
        self._points = geo.points(self._degrees)
        self._categories = np.array([p.category for p in places], object)
        self._has_wifi = np.array([p.attributes.get("wifi") == "yes" for p in places])
        self._is_open = np.array([p.opening_hours in _OPEN for p in places])
        self._is_shut = np.array([p.opening_hours in _SHUT for p in places])

    def questions(self, visited, chance):
        """Each one's fields, and the rows that pass them."""
        places, size = self._catalogue.places, len(self._degrees)
        is_visited, here = np.isin(np.arange(size), visited), places[visited[-1]].location
        meters = geo.surface_meters(self._points, self._points[visited[-1]])
        chosen, elsewhere = chance.sample(range(1, size), 100), chance.randrange(1, size)
        ids, everything = [places[row].place_id for row in chosen], np.ones(size, bool)
        return {
            "default": ({}, everything),
            "exclude_visited": ({"exclude_visited": True}, ~is_visited),
            "only_visited": ({"only_visited": True}, is_visited),
            "only_open, within 2 km": (
                {
                    "only_open": True,
                    "location": here,
                    "radius_meters": 2000,
                    "include_current_place": True,
                },
                self._is_open & (meters <= 2000),
            ),
            "a category": ({"categories": ["Coffee Shop"]}, self._categories == "Coffee Shop"),
            "a category that is rare nearby": (
                {"categories": ["Planetarium"]},
                self._categories == "Planetarium",
            ),
            "exclude_categories": ({"exclude_categories": ["Bar"]}, self._categories != "Bar"),
            "attributes": ({"attributes": {"wifi": "yes"}}, self._has_wifi),
            "a viewport of streets, far away": self._around(elsewhere, 0.01),
            "a viewport of countries, far away": self._around(elsewhere, 10),
            "100 place_ids": ({"place_ids": ids}, np.isin(np.arange(size), chosen)),
            "100 boosts": ({"boosts": dict.fromkeys(ids, 1e9)}, everything),
        }

    def is_right(self, request, pages, passes, own):
        """No place is wrong or repeated, no chain is over its cap, and every page is full."""
        catalogue, is_chosen = self._catalogue, request.place_ids or request.only_visited
        is_own = np.isin(np.arange(len(passes)), own)
        passes = passes & (catalogue.public[: len(passes)] | is_own)
        passes &= ~self._is_shut | bool(request.place_ids)
        chains = catalogue.chains[: len(passes)] * ~is_own * (not is_chosen)
        listed = [catalogue.rows[place.place_id] for page in pages for place in page.places]
        names, counts = np.unique(chains[passes], return_counts=True)
        room = np.where(names > 0, np.minimum(counts, 2), counts).sum()
        most = len(request.place_ids) or 10 * _PAGES
        repeats = Counter(filter(None, chains[listed].tolist()))
        is_full = len(set(listed)) == len(listed) == min(room, most)
        return is_full and passes[listed].all() and max(repeats.values(), default=0) <= 2

    def _around(self, row, degrees):
        low, high = self._degrees[row] + [-degrees / 3, -degrees], self._degrees[row] + degrees
        high[1] = (high[1] + 180) % 360 - 180
        corners = [{"latitude": north, "longitude": east} for north, east in (low, high)]
        latitudes, longitudes = self._degrees.T
        is_inside = (longitudes - low[1]) % 360 <= (high[1] - low[1]) % 360
        is_inside &= (latitudes >= low[0]) & (latitudes <= high[0])
        return {"viewport": Viewport(low=corners[0], high=corners[1])}, is_inside


if __name__ == "__main__":
    typer.run(main)
