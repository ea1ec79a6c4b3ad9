"""A generated city, for trying wherenext without data. No place or person in it is real.

People have a home, a job, favourites and a daily rhythm; rain keeps them indoors. They search
before some visits: for a kind of place and then its name, sometimes with a typo, and for what
their route calls for. In the app they view, save and dismiss places, and ask for directions.
"""

import csv
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wherenext.common import clock
from wherenext.datasets.synthetic_details import NOUNS, add_details, duplicate_of
from wherenext.datasets.synthetic_interactions import Visit, interactions_around
from wherenext.domain.place_fields import PLACE_COLUMNS, to_row
from wherenext.v1.resources_pb2 import Location, Place

NAME = "generated-city"
CENTRE = (40.4168, -3.7038)  # inland, so that no place falls in the sea on a map

# Category: (the last word of a name, hours when people go, outdoors).
_KINDS = {
    "Coffee Shop": ("Coffee", (7, 8, 9, 15), False),
    "Bakery": ("Bakery", (7, 8, 16), False),
    "Restaurant": ("Kitchen", (12, 13, 19, 20), False),
    "Bar": ("Tavern", (19, 21, 22), False),
    "Gym": ("Fitness", (6, 7, 18), False),
    "Supermarket": ("Market", (11, 17, 18), False),
    "Park": ("Gardens", (10, 14, 16, 17), True),
    "Viewpoint": ("Terrace", (11, 18, 20), True),
    "Museum": ("Gallery", (10, 11, 14), False),
    "Cinema": ("Pictures", (16, 20, 21), False),
    "Office": ("Works", (), False),
}
_FIRST_WORDS = "Amber Blue Copper Golden Green Hidden Little Lucky Old Red Silver Velvet".split()  # noqa: SIM905
ROUTE_NEEDS = {
    "driving": ("parking", "petrol station"),
    "cycling": ("bike rack", "bike repair"),
    "transit": ("metro station", "bus stop"),
    "walking": ("public toilets", "drinking water"),
}


@dataclass(frozen=True)
class _Place:
    place_id: str
    name: str
    category: str
    position: tuple[float, float]
    charm: float = 0


@dataclass
class _Person:
    user_id: str
    home: _Place
    job: _Place
    tastes: dict[str, float]
    visited: dict[str, list[_Place]] = field(default_factory=dict)


def write_city(
    folder: Path,
    end: int,
    users: int = 300,
    days: int = 42,
    seed: int = 0,
    interactions: bool = True,
) -> None:
    """Writes a data folder whose last day ends before `end`."""
    city = _City(random.Random(seed), start=(end // clock.DAY - days) * clock.DAY, days=days)
    for number in range(1, users + 1):
        city.live(city.newcomer(number))
    folder.mkdir(parents=True)
    position = "latitude longitude"
    _write(
        folder / "places.csv",
        " ".join(["place_id", *PLACE_COLUMNS]),
        ((place.place_id, *to_row(place)) for place in _catalogue(city.places, seed)),
    )
    _write(folder / "checkins.csv", "time user_id place_id", sorted(city.check_ins))
    _write(
        folder / "queries.csv",
        f"time user_id query {position} destination_latitude destination_longitude travel_mode",
        sorted(city.queries, key=lambda row: row[:2]),
    )
    if interactions:
        _write(folder / "interactions.csv", "time user_id place_id kind", city.interactions(seed))
    _write(
        folder / "weather.csv",
        f"time {position} condition",
        ((city.time(hour), *CENTRE, sky) for hour, sky in enumerate(city.skies)),
    )


def _catalogue(places: Sequence[_Place], seed: int) -> list[Place]:
    chance = random.Random(f"details {seed}")  # its own, so that details never change the events
    listed = []
    for each in places:
        place = Place(
            place_id=each.place_id,
            name=each.name,
            category=each.category,
            location=Location(latitude=each.position[0], longitude=each.position[1]),
            private=each.category == "Home",
        )
        if not place.private:
            add_details(place, each.charm, _KINDS[each.category][1], chance)
        listed.append(place)
    return listed + [duplicate_of(place) for place in listed[:2]]


def _write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *rows])


class _City:
    def __init__(self, chance: random.Random, start: int, days: int) -> None:
        self._chance, self._start, self._days = chance, start, days
        self._districts = [self._around(CENTRE, 2.5) for _ in range(8)]
        self.check_ins: list[tuple[str, str, str]] = []
        self.queries: list[tuple[object, ...]] = []
        self._outings: dict[str, list[Visit]] = defaultdict(list)
        self.skies = ["Clear"]
        while len(self.skies) < 24 * days:
            self.skies += [chance.choice(["Clear", "Clear", "Clouds", "Rain"])] * chance.randint(
                3, 12
            )
        del self.skies[24 * days :]

        names = [f"{first} {second}" for first in _FIRST_WORDS for second in NOUNS]
        self._by_kind = {
            category: [
                _Place(
                    place_id=f"{name} {word}".lower().replace(" ", "-"),
                    name=f"{name} {word}",
                    category=category,
                    position=self._around(chance.choice(self._districts), 0.5),
                    charm=chance.lognormvariate(0, 1),
                )
                for name in chance.sample(names, 40)
            ]
            for category, (word, _, _) in _KINDS.items()
        }
        self.places = [place for places in self._by_kind.values() for place in places]

    def time(self, hours: float) -> str:
        return clock.iso(self._start + int(hours * 3600) * clock.SECOND)

    def newcomer(self, number: int) -> _Person:
        position = self._around(self._chance.choice(self._districts), 0.9)
        home = _Place(f"home-{number}", "Home", "Home", position)
        self.places.append(home)
        tastes = {category: self._chance.expovariate(1) ** 2 for category in _KINDS}
        return _Person(f"user-{number}", home, self._chance.choice(self._by_kind["Office"]), tastes)

    def live(self, person: _Person) -> None:
        chance = self._chance
        for day in range(self._days):
            works = (self._start // clock.DAY + day + 3) % 7 < 5  # 1970 began on a Thursday
            here = person.home
            for hour in range(6, 23):
                if works and hour == 9 and chance.random() < 0.4:
                    there = person.job
                elif hour == 22 and chance.random() < 0.15:
                    there = person.home
                elif chance.random() < (0.06 if works else 0.11):
                    there = self._outing(person, here, hour, self.skies[24 * day + hour] == "Rain")
                else:
                    continue
                hours = 24 * day + hour - 1 + chance.random()  # the city is an hour ahead of UTC
                self.check_ins.append((self.time(hours), person.user_id, there.place_id))
                if there not in (person.home, person.job):
                    self._outings[person.user_id].append((hours, there.place_id))
                    if chance.random() < 0.4:
                        self._search(person, here, there, hours - 0.4)
                here = there

    def interactions(self, seed: int) -> list[tuple[str, ...]]:
        chance = random.Random(f"interactions {seed}")  # its own, so that they change no visit
        alternatives = {
            place.place_id: [
                other.place_id
                for other in sorted(places, key=lambda p: math.dist(p.position, place.position))[
                    1:9
                ]
            ]
            for places in self._by_kind.values()
            for place in places
        }
        return sorted(
            (self.time(hours), user_id, place_id, kind)
            for user_id, visits in self._outings.items()
            for hours, place_id, kind in interactions_around(visits, alternatives, chance)
        )

    def _outing(self, person: _Person, here: _Place, hour: int, is_raining: bool) -> _Place:
        weights = [
            person.tastes[category] * (hour in hours) * (0.02 if outdoors and is_raining else 1)
            for category, (_, hours, outdoors) in _KINDS.items()
        ]
        category = self._chance.choices(list(_KINDS), weights)[0]
        visited = person.visited.setdefault(category, [])
        if self._chance.random() < len(visited) / (len(visited) + 1.2):
            place = self._chance.choice(visited)
        else:
            options = self._by_kind[category]
            appeal = [
                p.charm / (0.003 + math.dist(p.position, here.position)) ** 2 for p in options
            ]
            place = self._chance.choices(options, appeal)[0]
        visited.append(place)
        return place

    def _search(self, person: _Person, here: _Place, there: _Place, hours: float) -> None:
        chance, no_route = self._chance, ("", "", "")
        session: list[tuple[object, ...]] = []
        if chance.random() < 0.4:
            session.append((there.category.lower(), *no_route))
        if chance.random() < 0.08:
            slip = chance.randrange(1, len(there.name))
            session.append((there.name[:slip] + there.name[slip + 1 :], *no_route))
        session.append((there.name, *no_route))
        if chance.random() < 0.5:
            mode = chance.choice(list(ROUTE_NEEDS))
            session.append((chance.choices(ROUTE_NEEDS[mode], (3, 1))[0], *there.position, mode))
        for text, *route in session:
            self.queries.append((self.time(hours), person.user_id, text, *here.position, *route))
            hours += chance.uniform(0.005, 0.08)

    def _around(self, centre: tuple[float, float], km: float) -> tuple[float, float]:
        north, east = self._chance.gauss(0, km / 111), self._chance.gauss(0, km / 85)
        return round(centre[0] + north, 6), round(centre[1] + east, 6)
