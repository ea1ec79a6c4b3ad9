from collections import Counter
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from opening_hours import OpeningHours

from tests.support.builders import NOW
from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.datasets.synthetic import CENTRE, write_city
from wherenext.domain.interactions import kind_and_place
from wherenext.domain.place_fields import PLACE_FIELDS, set_fields


def test_the_generated_city_is_the_same_for_a_seed(tmp_path):
    for name in ("one", "two"):
        write_city(tmp_path / name, end=NOW, users=5, days=7)
    one, two = ({p.name: p.read_bytes() for p in (tmp_path / n).iterdir()} for n in ("one", "two"))
    assert one == two and len(one) == 5


def test_interactions_are_of_every_kind_and_change_nothing_else(tmp_path, city):
    write_city(tmp_path / "city", end=NOW, users=120, days=35)
    busy = read_folder(tmp_path / "city")
    assert (busy.check_ins, busy.queries) == (city.check_ins, city.queries)
    done = [(u, *kind_and_place(e.subject)) for u, es in busy.interactions.items() for e in es]
    kinds = Counter(kind for _, kind, _ in done)
    assert kinds["view"] > kinds["directions"] > kinds["save"] > kinds["dismiss"] > 0
    assert max(events[-1].time for events in busy.interactions.values()) < NOW
    visited = {(user, e.subject) for user, events in city.check_ins.items() for e in events}
    assert all(((u, p) in visited) == (kind != "dismiss") for u, kind, p in done if kind != "view")


@pytest.mark.parametrize("month", [4, 11])  # the clocks change in the weeks before
def test_people_visit_places_only_while_they_are_open(tmp_path, month):
    end = clock.from_datetime(datetime(2025, month, 6, tzinfo=UTC))
    write_city(tmp_path / "city", end, users=100, days=21, seed=month)
    city, zone = read_folder(tmp_path / "city"), ZoneInfo(clock.zone_name(*CENTRE))
    hours = {p.place_id: OpeningHours(p.opening_hours) for p in city.places if p.opening_hours}
    visits = [e for events in city.check_ins.values() for e in events if e.subject in hours]
    assert len(visits) > 2000
    for visit in visits:
        local = datetime.fromtimestamp(visit.time / clock.SECOND, zone).replace(tzinfo=None)
        assert hours[visit.subject].is_open(local), visit
    assert not any(each.is_open(datetime(2025, 6, 4, 3)) for each in hours.values())


def test_the_city_shows_every_detail_and_homes_have_none(city):
    used = Counter(field.name for place in city.places for field, _ in set_fields(place))
    assert {field.name for field in PLACE_FIELDS} - used.keys() == {"hidden"}
    assert 0.7 * used["address"] < used["opening_hours"] < used["address"]
    branches = Counter(place.brand for place in city.places if place.brand)
    assert len(branches) >= 3 and min(branches.values()) >= 3
    assert not any(place.address for place in city.places if place.private)
    survivors = {place.merged_into for place in city.places} - {""}
    assert len(survivors) == 2 and survivors < {place.place_id for place in city.places}
