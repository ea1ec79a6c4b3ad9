"""Filters, rules and pages against brute force, where a ranker sees only some of the places."""

import math
import random
from collections import Counter

import pytest

from tests.support.builders import MADRID, TOKYO, ids, north_of, place
from tests.support.lists import Lists
from wherenext.common import geo
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.paging import MOST_LISTED
from wherenext.ranking.spatial_index import SMALL_CATALOGUE
from wherenext.v1.resources_pb2 import Location, Viewport

FIJI = Location(latitude=-17, longitude=180)
OPEN, SHUT = ("24/7", "24/7; Jan 1 off"), ("Su 10:00-11:00", "24/7; Jun 15-17 off")
CATEGORIES = {"Diner": 900, "Cafe": 90, "Plumber": 9, "Zoo": 1}


@pytest.fixture(scope="module")
def catalogue():
    """The middle of Madrid is one popular chain, and around that all is shut for a few days."""
    made, chance = Catalogue(), random.Random(0)
    for n in range(SMALL_CATALOGUE + 1000):
        centre = MADRID if n < 7000 else (TOKYO, FIJI)[n % 2]
        is_chain, is_shut = n < 2000, 2000 <= n < 4000
        spread = 0.001 if n < 4000 else 0.1
        location = Location(
            latitude=chance.gauss(centre.latitude, spread),
            longitude=(chance.gauss(centre.longitude, spread) + 180) % 360 - 180,
        )
        fields = {
            "category": chance.choices(list(CATEGORIES), list(CATEGORIES.values()))[0],
            "brand": "Bucks" if is_chain else chance.choice(["", "", f"brand {n % 50}"]),
            "opening_hours": SHUT[1] if is_shut else chance.choice([*OPEN, *SHUT, *[""] * 20]),
            "attributes": {"wifi": "yes" if chance.random() < 0.02 else "no", "phone": str(n)},
            "private": chance.random() < 0.02,
        }
        made.put(place(f"p{n}", location, **fields), 500 if n < 4000 else chance.randrange(3))
    return made


@pytest.fixture(scope="module")
def world(bundle, catalogue):
    made = Lists(bundle, catalogue)
    made.visit(*VISITED)
    made.interact("dismiss", *DISMISSED)
    return made


VISITED, DISMISSED = [f"p{n}" for n in range(4000, 9000, 25)], ["p4000", "p4001", "p7001"]


def around(centre, degrees):
    low, high = (
        Location(
            latitude=centre.latitude + side,
            longitude=(centre.longitude + side + 180) % 360 - 180,
        )
        for side in (-degrees, degrees)
    )
    return Viewport(low=low, high=high)


def is_inside(at, viewport):
    low, high = viewport.low, viewport.high
    is_between = (at.longitude - low.longitude) % 360 <= (high.longitude - low.longitude) % 360
    return is_between and low.latitude <= at.latitude <= high.latitude


def meters(a, b):
    return 1000 * math.dist(geo.point(a.latitude, a.longitude), geo.point(b.latitude, b.longitude))


TESTS = {
    "categories": lambda p, wanted: p.category in wanted,
    "exclude_categories": lambda p, unwanted: p.category not in unwanted,
    "attributes": lambda p, wanted: wanted.items() <= dict(p.attributes).items(),
    "viewport": lambda p, viewport: is_inside(p.location, viewport),
    "radius_meters": lambda p, radius: meters(p.location, MADRID) <= radius,
    "exclude_visited": lambda p, _: p.place_id not in VISITED,
    "only_visited": lambda p, _: p.place_id in VISITED,
    "only_open": lambda p, _: p.opening_hours in OPEN,
}


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"categories": ["Zoo"]},
        {"categories": ["Cafe"], "exclude_visited": True},
        {"exclude_categories": ["Diner", "Cafe"]},
        {"attributes": {"wifi": "yes"}},
        {"attributes": {"wifi": "no", "phone": "9002"}},
        {"viewport": around(FIJI, 0.05)},
        {"viewport": around(MADRID, 0.03)},
        {"viewport": around(north_of(TOKYO, 900), 10), "categories": ["Cafe"]},
        {"radius_meters": 4000},
        {"only_visited": True},
        {"only_open": True},
    ],
    ids=",".join,
)
def test_pages_hold_exactly_what_passes(world, fields):
    own = VISITED[:100]
    passing = {
        p.place_id: "" if p.place_id in own or "only_visited" in fields else p.brand
        for p in world.catalogue.places[1:]
        if all(TESTS[name](p, value) for name, value in fields.items())
        and (not p.private or p.place_id in own)
        and p.opening_hours not in SHUT
        and p.place_id not in DISMISSED
    }
    room = {brand: min(n, 2) if brand else n for brand, n in Counter(passing.values()).items()}
    assert room and len(world.ask(location=MADRID, **fields).places) == min(sum(room.values()), 10)

    pages = world.pages(location=MADRID, limit=100, **fields)
    listed = [each for page in pages for each in ids(page)]
    assert len(set(listed)) == len(listed) == min(sum(room.values()), MOST_LISTED)
    assert set(listed) <= set(passing) and all(len(page.places) == 100 for page in pages[:-1])
    assert all(n <= room[brand] for brand, n in Counter(map(passing.get, listed)).items())


def test_boosts_and_place_ids_reach_beyond_the_pool(world):
    public = (p for p in world.catalogue.places[4001:] if not (p.private or p.opening_hours))
    far = [p.place_id for p in public if meters(p.location, MADRID) > 25_000]
    assert ids(world.ask(location=MADRID, boosts={far[1]: 1e9}))[0] == far[1]
    asked = set(far[-1000:]) - set(DISMISSED)
    assert set(ids(world.ask(place_ids=asked))) == asked
