"""The CPU time of the costliest valid calls that one user's token can make.

It needs no Kafka or Valkey: each call is parsed, checked, ranked and answered in this process.
"""

import gc
import random
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import typer

from benchmarks import world
from benchmarks.world_questions import catalogue_of
from wherenext.common import clock
from wherenext.common.console import print_table
from wherenext.datasets.folder import read_folder
from wherenext.domain.events import Event
from wherenext.domain.text import TYPO_LENGTHS, fold
from wherenext.domain.validation import MAX_ENTRIES, MAX_ID_LENGTH, MAX_TEXT_LENGTH
from wherenext.domain.window import OLDER, WINDOW_SIZE, Window, parse_window
from wherenext.ranking.counting import SHORTLIST
from wherenext.ranking.onnx import OnnxNetwork
from wherenext.ranking.recommend.paging import MOST_LISTED
from wherenext.registry.model_store import ModelStore
from wherenext.scoring.pipeline import Call
from wherenext.scoring.recommend import RecommendAdapter
from wherenext.scoring.requests import (
    MAX_ATTRIBUTES,
    MAX_FILTER_CHARACTERS,
    MAX_FILTER_ENTRIES,
    check_request,
    page_of,
)
from wherenext.scoring.suggest import SuggestAdapter
from wherenext.scoring.window_reader import NO_WINDOWS
from wherenext.v1.recommender_pb2 import RecommendRequest, SuggestRequest
from wherenext.v1.resources_pb2 import Location, Place, Query, Viewport

_CALLS = 40  # of each kind, and each with text and a location that no earlier one had
_LONGEST = MAX_TEXT_LENGTH - 8  # leaves room for a number
_FILLERS = {
    "ASCII": "a ",
    "&, which folds to 2 characters": "&",
    "Chinese": "寿",
    "㌖, which folds to 6": "㌖",
    "U+FDFA, which folds to 18": "\ufdfa",
    "combining marks out of order": "\u0344" * 124 + "\u0f73" * 124,
}


def main(data: Path, models: Path, places: int = 0):
    dataset, store = read_folder(data), ModelStore(models)
    catalogue = catalogue_of(dataset, max(world.copy_count(dataset, places), 1))
    for filler in _FILLERS.values():
        for number in range(20):
            name, location = f"{_long(filler)} {number}", dataset.places[0].location
            catalogue.put(Place(place_id=name, name=name, location=location, private=False), 0)
    for number in range(SHORTLIST):
        catalogue.put(_with_slow_hours(number, dataset.places[0].location), 0)
    suggest, recommend = (
        _answerers(adapter(catalogue), store) for adapter in (SuggestAdapter, RecommendAdapter)
    )
    visits = Window().merged(max(dataset.check_ins.values(), key=len)).encode()
    gc.freeze()  # as the scoring service does
    rows = [
        *_rows("Suggest", suggest, _searches),
        *_rows("Recommend", recommend, partial(_filters, visits, dataset.places[0].location)),
        *_rows("Recommend", recommend, partial(_screens, catalogue, dataset.places)),
    ]
    title = f"CPU ms of one call ({dataset.name}, {len(catalogue.rows):,} places)"
    print_table(("Call", "Model: median", "Most", "Fallback: median", "Most"), rows, title)


def _with_slow_hours(number, location):
    """The slowest to judge that a search found: as many rules as fit, and no two texts alike."""
    hours = f"{number // 60}:{number % 60:02}-24:00" + ",dawn-dusk" * 4
    hours = "Mo;" * ((MAX_TEXT_LENGTH - len(hours)) // 3) + hours
    name = f"slow {number}"
    return Place(
        place_id=name,
        name=name,
        category="slow",
        categories=[f"{number % 10} {each}" for each in range(MAX_ENTRIES)],
        location=location,
        private=False,
        opening_hours=hours,
    )


def _answerers(adapter, store):
    """The model's and the fallback's."""
    bundle = store.open(adapter.kind.task, store.deployment(adapter.kind.task).live)
    rankers = adapter.ranker(OnnxNetwork(bundle.graphs), bundle.vocabulary), adapter.fallback

    def answer(ranker, stored_window, sent):
        request, window = adapter.request_type.FromString(sent), parse_window(stored_window)
        check_request(request)
        adapter.refresh()
        windows = {**NO_WINDOWS, adapter.kind: window}
        call = Call(0, b"", windows, adapter.input_of(request, windows, clock.now()))
        return adapter.respond([call], ranker.rank([call.input]))

    for ranker in rankers:
        answer(ranker, None, adapter.request_type(user_id="warm-up").SerializeToString())
    return [partial(answer, ranker) for ranker in rankers]


def _rows(task, answerers, kinds_of_call):
    """Each answerer gets texts and locations of its own, so that neither warms the other's."""
    rows = defaultdict(list)
    for seed, answer in enumerate(answerers):
        for name, calls in kinds_of_call(random.Random(seed)):
            rows[f"{task}: {name}"] += _timed(answer, calls)
    return [(name, *figures) for name, figures in rows.items()]


def _timed(answer, calls):
    ms = []
    for window, request in calls:
        request.user_id, request.limit = "ada", request.limit or 100
        sent, started = request.SerializeToString(), time.thread_time()
        answer(window, sent)
        ms.append((time.thread_time() - started) * 1000)
    return f"{median(ms):.1f}", f"{max(ms):.1f}"


def _searches(chance):
    def calls(filler, prefix_of, is_anywhere=False):
        for number in range(_CALLS):
            texts = (f"{_long(filler)}{chance.randrange(10**8)}" for _ in range(WINDOW_SIZE))
            events = [
                Event.of_query(Query(text=text, event_time=clock.timestamp(age + 1)), 0)
                for age, text in enumerate(texts)
            ]
            location = _anywhere(chance) if is_anywhere else None
            request = SuggestRequest(prefix=prefix_of(_long(filler), number), location=location)
            yield Window().merged(events).encode(), request

    for name, filler in _FILLERS.items():
        yield f"{name}; the longest prefix", calls(filler, lambda text, n: text[: -n - 1])
        yield f"{name}; a typo", calls(filler, _with_a_typo)
    yield "anywhere on Earth, in new time zones", calls("a ", lambda text, n: "", is_anywhere=True)
    yield "one letter, anywhere", calls("a ", lambda text, n: "scbmp"[n % 5], is_anywhere=True)
    yield "a common word with a typo", calls("a ", lambda text, n: chr(0x3B1 + n) + "park")


def _with_a_typo(text, number):
    """From a few characters to the most in which a typo is forgiven."""
    typed = fold(text)[: TYPO_LENGTHS[-1 - number * len(TYPO_LENGTHS) // _CALLS]]
    return typed[:-2] + "x" + typed[-1]


def _filters(window, downtown, chance):
    def calls(**fields):
        return (
            (window, RecommendRequest(location=_anywhere(chance), **fields)) for _ in range(_CALLS)
        )

    category = "ΐ " * (MAX_FILTER_CHARACTERS["categories"] // MAX_FILTER_ENTRIES // 2)
    yield "anywhere on Earth, in new time zones", calls()
    yield (
        "the largest filters",
        calls(
            categories=[category] * MAX_FILTER_ENTRIES,
            exclude_place_ids=["\U0001d160" * MAX_ID_LENGTH] * MAX_FILTER_ENTRIES,
            attributes={f"{n}{_long('ΐ')}": _long("ΐ") for n in range(MAX_ATTRIBUTES)},
        ),
    )
    yield "a radius that holds the Earth", calls(radius_meters=3e7)
    yield "a category, anywhere", calls(categories=["bar"])
    times = (clock.timestamp(chance.randrange(clock.now())) for _ in range(_CALLS))
    slow = Window().merged(Event(n + 1, f"slow {n}") for n in range(WINDOW_SIZE)).encode()
    asked = {"location": downtown, "categories": ["slow"]}
    yield (
        "the slowest hours and the most categories",
        ((slow, RecommendRequest(visit_time=each, **asked)) for each in times),
    )


def _screens(catalogue, places, chance):
    """For a user with as many visited places as a window keeps."""

    def some(count=MAX_FILTER_ENTRIES):
        return [each.place_id for each in chance.sample(places, min(count, len(places)))]

    def calls(fields):
        location = places[0].location
        return ((window, RecommendRequest(location=location, **fields())) for _ in range(_CALLS))

    def on_its_last_page(request):
        request.user_id, rows = "ada", list(map(catalogue.row_of, some(MOST_LISTED - 100)))
        listed = catalogue.id_hashes[rows], catalogue.chains[rows]
        request.page_token = page_of(request).next_token(*listed)
        return window, request

    window = Window().merged(Event(n + 1, each) for n, each in enumerate(some(OLDER))).encode()
    earth = Viewport(
        low={"latitude": -90, "longitude": -180}, high={"latitude": 90, "longitude": 180}
    )
    yield "the longest past, and only_visited", calls(lambda: {"only_visited": True})
    yield (
        "the most place_ids, all boosted",
        calls(
            lambda: {
                "place_ids": (ids := some()),
                "boosts": dict.fromkeys(ids, 2),
                "limit": len(ids),
            }
        ),
    )
    asked = {"exclude_visited": True, "viewport": earth, "max_per_brand": 1}
    boosted = calls(lambda: asked | {"boosts": dict.fromkeys(some(), 2)})
    yield "the last page of the Earth, boosted", (on_its_last_page(each) for _, each in boosted)


def _long(filler):
    return (filler * _LONGEST)[:_LONGEST]


def _anywhere(chance):
    return Location(latitude=chance.uniform(-60, 70), longitude=chance.uniform(-180, 180))


if __name__ == "__main__":
    typer.run(main)
