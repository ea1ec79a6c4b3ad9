"""Every reason is checked against the raw events, by code that shares nothing with the service."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from tests.support.api import running_embedded
from tests.support.builders import (
    MADRID,
    NOW,
    WITH_SECRET,
    at,
    check_in,
    interaction,
    north_of,
    place,
    query,
    token_of,
)
from wherenext.ranking.recommend.reason_codes import ARGUMENTS, Fact
from wherenext.v1.resources_pb2 import Place

HOUR, DAY = 60, 24 * 60  # times here are minutes from NOW
CATEGORIES = ["cafe", "tea room", "museum", "park", "bar", "gym", "bank", ""]
PARTS = ["night"] * 5 + ["morning"] * 6 + ["midday"] * 3 + ["afternoon"] * 3
PARTS += ["evening"] * 5 + ["night"] * 2
USERS = [f"user {number}" for number in range(24)]


@dataclass(frozen=True)
class Deed:
    user: str
    kind: str
    subject: str
    time: int
    is_verified: bool = True


def random_town(chance):
    places = [
        place(
            f"Spot {number}",
            north_of(MADRID, chance.uniform(0, 5)),
            category=chance.choice(CATEGORIES) if number != 3 else "casino",
            brand=chance.choice(["", "", "", "Acme"]),
            private=number in (5, 6),
            prominence=chance.choice([0.3, 0.5, 0.9]),
            opening_hours=chance.choice(["", "24/7"]),
        )
        for number in range(45)
    ]
    names, deeds = [each.place_id for each in places], set()
    for number, user in enumerate(USERS):
        is_verified, hour = number % 4 > 0, chance.randrange(24)
        routine = [names[n] for n in chance.choice([(7, 8, 3, 0), (5, 1, 7, 9), (3, 2, 6)])]
        for day in chance.sample(range(-30, 0), chance.randrange(12) if number > 1 else 0):
            time = day * DAY + chance.choice([hour, hour, chance.randrange(24)]) * HOUR
            for step in routine:
                time += chance.choice([20, 50, 100, 400])
                where = step if chance.random() < 0.7 else chance.choice(names[:30])
                deeds.add(Deed(user, "visit", where, time, is_verified))
        for _ in range(chance.randrange(8)):
            kind = chance.choice(["view", "save", "directions", "search", "dismiss"])
            subject = chance.choice(
                names if kind != "search" else ["cafe", "parks", "ACME", "spot 3"]
            )
            deeds.add(Deed(user, kind, subject, -chance.randrange(6 * DAY), is_verified))
    return {each.place_id: each for each in places}, sorted(
        deeds, key=lambda it: (it.time, str(it))
    )


def local(time):
    return datetime.fromtimestamp(NOW / 1e6 + 60 * time, ZoneInfo("Europe/Madrid"))


class Judge:
    """For one answer. Each method is a code, and takes the entry and that code's arguments."""

    def __init__(self, places, deeds, user, now, page=""):
        self.places, self.now, self.page = places, now, page
        self.own = [it for it in deeds if it.user == user and it.time <= now]
        self.crowd = [it for it in deeds if it.kind == "visit" and it.is_verified]

    def holds(self, entry):
        code = entry.reason_code
        if code.endswith("nearby") and not 0 <= entry.distance_meters <= 2000:
            return False
        if "place" in entry.reason_arguments and not self.may_see(entry.reason_arguments["place"]):
            return False
        return getattr(self, code.removesuffix("_nearby"))(entry, **entry.reason_arguments)

    def times(self, kind, subject):
        return [it.time for it in self.own if (it.kind, it.subject) == (kind, subject)]

    def may_see(self, name):
        opens = any(
            (it.kind, it.subject, it.is_verified) == ("visit", name, True) for it in self.own
        )
        return not self.places[name].hidden and (opens or not self.places[name].private)

    def are_public(self, *names):
        return not any(self.places[name].hidden or self.places[name].private for name in names)

    def visitors(self, name, since=-(10**9), until=10**9):
        return {it.user for it in self.crowd if it.subject == name and since <= it.time <= until}

    def lately(self, kind, name, days):
        times = self.times(kind, name)
        return times and times[-1] >= self.now - days * DAY and not self.times("dismiss", name)

    def asked_directions(self, entry):
        return self.lately("directions", entry.place_id, 1)

    def viewed(self, entry):
        return self.lately("view", entry.place_id, 2)

    def saved(self, entry):
        return self.times("save", entry.place_id)

    def searched(self, entry, query):
        words = f" {entry.name} | {entry.brand} | {entry.category} | {entry.category}s ".lower()
        times = self.times("search", query)
        is_unmet = times and all(each < times[-1] for each in self.times("visit", entry.place_id))
        return is_unmet and times[-1] >= self.now - 2 * DAY and f" {query.lower()} " in words

    def is_like(self, entry, name):
        other = self.places[name]
        return other.category == entry.category != "" or other.brand == entry.brand != ""

    def like_directions(self, entry, place):
        return self.lately("directions", place, 1) and self.is_like(entry, place)

    def like_saved(self, entry, place):
        return self.lately("save", place, 28) and self.is_like(entry, place)

    def like_viewed(self, entry, place):
        return self.lately("view", place, 2) and self.is_like(entry, place)

    def has_just_left(self, name):
        return any(self.now - each <= 6 * HOUR for each in self.times("visit", name))

    def habit(self, entry, place):
        here, there = self.times("visit", entry.place_id), self.times("visit", place)
        after = sum(any(0 < then - left <= 6 * HOUR for left in there) for then in here)
        return after >= max(3, len(here) / 4) and self.has_just_left(place)

    def share_in(self, entry, part):
        visits = list(map(local, self.times("visit", entry.place_id)))
        then = [each for each in visits if PARTS[each.hour] == part]
        days = {(each - timedelta(hours=5)).date() for each in then}
        return len(then) / len(visits) * (len(days) >= 3)

    def usual_time(self, entry, part_of_day):
        return self.share_in(entry, part_of_day) > 1 / 2

    def frequent_time(self, entry, part_of_day):
        return (
            self.share_in(entry, part_of_day) >= 1 / 3
            and PARTS[local(self.now).hour] == part_of_day
        )

    def visits(self, entry, visits):
        return len(self.times("visit", entry.place_id)) == int(visits) > 1

    def visited(self, entry):
        return self.times("visit", entry.place_id)

    def is_move(self, start, end):
        lefts = [it for it in self.crowd if it.subject == start]
        people = {
            it.user
            for it in self.crowd
            if it.subject == end
            and any(it.user == left.user and 0 < it.time - left.time <= 6 * HOUR for left in lefts)
        }
        return len(people) >= 5 and self.are_public(start, end)

    def people_go_after(self, entry, place):
        return self.is_move(place, entry.place_id) and self.has_just_left(place)

    def people_go_next(self, entry):
        return self.is_move(self.page, entry.place_id)

    def popular_lately(self, entry):
        return len(self.visitors(entry.place_id, self.now - 7 * DAY, self.now)) >= 5

    def popular(self, entry):
        return len(self.visitors(entry.place_id)) >= 5

    def familiar_kind(self, entry):
        seen = [it.subject for it in self.own if it.kind == "visit" and self.may_see(it.subject)]
        return entry.category and entry.category in {self.places[name].category for name in seen}

    def well_known(self, entry):
        return self.places[entry.place_id].prominence >= 0.8

    def open(self, entry):
        return self.places[entry.place_id].opening_hours == "24/7"

    def nearby(self, entry):
        return entry.HasField("distance_meters")

    def distance(self, entry, km):
        return abs(int(km) * 1000 - entry.distance_meters) <= 500

    def to_try(self, entry):
        return not entry.HasField("distance_meters")

    def same_brand(self, entry, brand):
        return brand == entry.brand == self.places[self.page].brand

    def same_category(self, entry, category):
        return category == entry.category == self.places[self.page].category

    def shared_visitors(self, entry):
        shared = self.visitors(self.page) & self.visitors(entry.place_id)
        return len(shared) >= 5 and self.are_public(self.page, entry.place_id)

    def similar_kind(self, entry):
        return {entry.category, self.places[self.page].category} == {"cafe", "tea room"}


async def publish(api, deeds):
    def lists(some):
        return {
            "check_ins": [
                check_in(it.user, it.subject, it.time) for it in some if it.kind == "visit"
            ],
            "queries": [query(it.user, it.subject, it.time) for it in some if it.kind == "search"],
            "interactions": [
                interaction(it.user, it.kind, it.subject, it.time)
                for it in some
                if it.kind not in ("visit", "search")
            ],
        }

    for user in {it.user for it in deeds if not it.is_verified}:
        await api.using(token_of(user)).call(
            "Publish", **lists([it for it in deeds if it.user == user])
        )
    await api.publish(**lists([it for it in deeds if it.is_verified]))


async def test_every_reason_is_true_and_every_code_is_used(tmp_path_factory):
    used = Counter()

    def check(response, judge):
        for entry in response.places:
            assert judge.holds(entry), entry
            assert "spot 3" not in map(str.lower, entry.reason_arguments.values())
            used[entry.reason_code] += 1

    for seed in range(3):
        places, deeds = random_town(chance := random.Random(seed))
        async with running_embedded(tmp_path_factory.mktemp("town"), **WITH_SECRET) as api:
            await api.publish(places=places.values())
            await publish(api, deeds)
            places["Spot 3"].hidden = True
            await api.publish(places=[Place(place_id="Spot 3", hidden=True)])
            moments = [(it.user, it.time + chance.choice([-1, 0, 30, 500])) for it in deeds]
            moments = chance.sample(moments, 120) + [(user, -DAY) for user in USERS]
            for user, now in moments:
                response = await api.recommend(user, request_time=at(now), limit=45)
                check(response, Judge(places, deeds, user, now))
            for page in list(places)[7:12]:
                for fields in (
                    {},
                    {"relation": "similar"},
                    {"relation": "similar", "place_ids": places},
                ):
                    response = await api.call(
                        "Related", place_id=page, request_time=at(0), **fields
                    )
                    check(response, Judge(places, deeds, "", 0, page))
    assert set(used) == {fact.name.lower() for fact in Fact}


def test_the_manual_has_every_code_with_its_arguments():
    lines = (Path(__file__).parents[3] / "docs" / "reasons.md").read_text().splitlines()
    for fact in Fact:
        [line] = [
            each for each in lines if each.startswith("|") and f"`{fact.name.lower()}`" in each
        ]
        assert all(f"{{{name}}}" in line for name in ARGUMENTS[fact])
