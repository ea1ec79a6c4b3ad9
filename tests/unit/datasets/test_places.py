"""Places from files in no published schema."""

import json
from datetime import datetime

import polars as pl
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from opening_hours import OpeningHours

from tests.unit.datasets.files import as_parquet, collection, feature
from wherenext.common import clock
from wherenext.datasets.readers import objects
from wherenext.datasets.readers.cells import Cells, Source
from wherenext.datasets.readers.checks import checked
from wherenext.datasets.readers.columns import Layout
from wherenext.datasets.readers.hours import as_osm_hours, hours_of_days
from wherenext.datasets.readers.items import ITEM_OF
from wherenext.datasets.readers.lists import parse_list, parse_map
from wherenext.datasets.readers.places import SCHEMA
from wherenext.datasets.readers.report import Report
from wherenext.datasets.readers.table import LINE, PROBLEM
from wherenext.domain.validation import check_check_in, check_interaction, check_place, check_query

POINT = shapely.Point(10.74, 59.91)
POSTGIS = shapely.to_wkb(shapely.set_srid(POINT, 4326), hex=True, include_srid=True)
ROW = {"id": "p", "lat": 59.91, "lon": 10.74}


def position(place):
    return place.location.longitude, place.location.latitude


def test_ordinary_columns_feed_the_places_fields(convert):
    header = "ID,Name,name_de,Type,Chain,Address,City,State,ZIP,Hours,Rating,Review Count,Lat,Lng"
    row = 'p,Old Mill,Alte Mühle,Cafe,Mills,"1 Main St\nUnit 2",Troy,NY,01218,Mon-Fri 9am-5pm,4.5'
    place = convert(a_csv=f'{header}\n{row},"5,000",1,2\n').places["p"]
    assert (place.name, place.other_names, place.category) == ("Old Mill", ["Alte Mühle"], "Cafe")
    assert (place.brand, place.address) == ("Mills", "1 Main St, Unit 2, Troy, NY 01218")
    assert (place.opening_hours, place.prominence) == ("Mo-Fr 09:00-17:00", 1)
    assert place.attributes == {"rating": "4.5", "review_count": "5,000"}


def test_a_whole_address_is_not_given_its_town_again(convert):
    rows = [ROW | {"address": "1 Main St, Troy", "city": "Troy"}]
    rows += [ROW | {"id": "q", "address": "1 Troy Rd", "city": "Troy"}]
    addresses = [place.address for place in convert(a_json=rows).dataset.places]
    assert addresses == ["1 Main St, Troy", "1 Troy Rd, Troy"]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ([], {}),
        (["--keep=Seats"], {"seats": "12"}),
        (["--keep=*", "--ignore=owner"], {"seats": "12", "a{b}*": "x"}),
    ],
)
def test_further_columns_are_kept_as_attributes_on_request(convert, options, kept):
    row = ROW | {"seats": 12, "owner": "Ann", "a{b}*": "x", "attributes": {"wifi": "free"}}
    assert convert(*options, a_json=[row]).places["p"].attributes == {"wifi": "free", **kept}


@pytest.mark.parametrize(
    "text",
    [
        '["Bar", "Wine, Beer"]',
        "['Bar', 'Wine, Beer']",
        "['Bar' 'Wine, Beer']",
        '{Bar,"Wine, Beer"}',
        'Bar, "Wine, Beer"',
        "Bar; Wine, Beer;",
        "Bar | Wine, Beer | Bar",
        "Bar\nWine, Beer",
        '[{"id": 5, "name": "Bar"}, {"title": "Wine, Beer"}]',
    ],
)
def test_spellings_of_one_list_agree(text):
    assert parse_list(text) == ["Bar", "Wine, Beer"]


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1, "b": "yes"}',
        "{'a': 1, 'b': 'yes', 'c': None}",
        '"a"=>"1", "b"=>"yes"',
        "a=1; b",
        '[{"key": "a", "value": 1}, {"key": "b", "value": "yes"}]',
    ],
)
def test_spellings_of_one_map_agree(text):
    assert parse_map(text) == {"a": "1", "b": "yes"}


@pytest.mark.parametrize(
    "row",
    [
        {"category": [{"id": 5, "name": "Museum"}, {"id": 6, "name": "Cafe"}]},
        {"categories": "Museum, Cafe"},
        {"category": {"name": "Museum"}, "categories": ["Cafe", "Museum"]},
    ],
)
def test_the_first_category_is_the_main_one(convert, row):
    place = convert(a_json=[ROW | row | {"name": {"de": "Mühle", "en": "Mill"}}]).places["p"]
    assert (place.category, place.categories) == ("Museum", ["Cafe"])
    assert (place.name, place.other_names) == ("Mill", ["Mühle"])


def test_an_exports_null_is_empty_but_a_name_like_it_is_a_name(convert):
    places = convert(a_csv="id,name,category,lat,lon\np,NULL,N/A,1,2\nq,Nan,,1,2\n").places
    assert (places["p"].name, places["p"].category, places["q"].name) == ("", "", "Nan")


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("Mo-Fr 08:00-18:00; PH off", "Mo-Fr 08:00-18:00; PH off"),
        ("Monday to Friday: 8:30 AM – 12 PM | Sun closed", "Mo-Fr 08:30-12:00; Su off"),
        ("Daily 12am-11.30pm", "Mo-Su 00:00-23:30"),
        ("Open 24 hours", "00:00-24:00"),
        ("Mon-Fri 9-5", "Mon-Fri 9-5"),
        ("Mon-Fri 9:00-5:00", "Mon-Fri 9:00-5:00"),
        ("Mon 5:00-10:00 pm", "Mon 5:00-10:00 pm"),
    ],
)
def test_hours_are_rewritten_only_where_their_meaning_is_sure(text, hours):
    assert as_osm_hours(text) == hours


def test_a_night_runs_into_a_day_that_has_other_hours():
    hours = OpeningHours(hours_of_days(["18:0-2:0", "18:0-23:0", *[None] * 5]))
    assert [hours.is_open(datetime(2024, 3, day, 1)) for day in (4, 5, 6)] == [False, True, False]


@pytest.mark.parametrize(
    "files",
    [
        {"a_csv": f"the_geom,id\n{POINT.wkt},p\n"},
        {"a_csv": f"geom,id\nSRID=4326;{POINT.wkt},p\n"},
        {"a_csv": f"geom,id\n{POSTGIS},p"},
        {"a_jsonl": {"id": "p", "wkt": f"GEOMETRYCOLLECTION (POINT EMPTY, {POINT})", "tags": [{}]}},
        {"a_parquet": as_parquet(id=["p"], geometry=[POINT.wkb])},
        {"a_jsonl": {"id": "p", "location": POINT.__geo_interface__}},
        {"a_geojson": feature({"id": "p", "lat": 1, "lon": 2}, (10.74, 59.91, 30), id=0)},
        {"a_geojsonl": "\x1e" + json.dumps(feature({"id": "x"}, id="p"))},
    ],
)
def test_spellings_of_one_position_agree(convert, files):
    assert position(convert(**files).places["p"]) == (10.74, 59.91)


def test_an_area_stands_within_its_largest_part(convert):
    bent = shapely.box(0, 50, 3, 53) - shapely.box(1, 51, 2, 53)
    shapes = {
        "bent": bent,
        "isles": shapely.box(10, 59, 10.001, 59.001) | shapely.box(10.5, 59.5, 10.7, 59.7),
        "reef": shapely.Polygon([(179.9, -16), (-179.7, -16), (-179.7, -17), (179.9, -17)]),
    }
    rows = [{"id": name, "wkt": shape.wkt} for name, shape in shapes.items()]
    places = convert(a_json=rows).places
    assert bent.contains(shapely.Point(position(places["bent"])))
    assert (position(places["isles"]), position(places["reef"])) == ((10.6, 59.6), (-179.9, -16.5))


@pytest.mark.parametrize(
    "at", [None, [], [0, 0], [1], "x", [500_000, 6_600_000], [[1, 2]]], ids=str
)
def test_a_feature_with_no_sound_position_is_rejected(convert, at):
    done = convert(a_geojson=collection(feature({}, id="a"), feature({}, at, id="b")), fails=True)
    assert list(done.places) == ["a"] and [entry["line"] for entry in done.rejected] == [2]


def test_features_with_no_id_take_their_position_and_if_need_be_their_name(convert):
    features = [feature({"name": "Shoes"}), feature({"name": "Mill"}, (1, 2))]
    features += [feature({"name": "Books"})]
    ids = {"59.91,10.74,Shoes", "2.0,1.0", "59.91,10.74,Books"}
    for order in (features, features[::-1]):
        assert set(convert(a_geojson=collection(*order)).places) == ids


def test_a_tag_named_place_is_not_the_id(convert):
    assert list(convert(a_csv="id,place,lat,lon\np,square,1,2\n").places) == ["p"]


def test_what_is_over_a_limit_is_cut_and_the_place_stays(convert):
    row = ROW | {"aliases": [f"name {n}" for n in range(300)], "address": "x" * 300}
    done = convert(a_json=[row | {"hours": "24/7;" * 60, "website": "w" * 300, "phone": "555"}])
    place = done.places["p"]
    assert (len(place.other_names), len(place.address), place.opening_hours) == (200, 256, "")
    assert place.attributes == {"phone": "555"}
    for field in ("other_names", "address", "opening_hours", "attributes"):
        assert f"places with {field} " in done.printed


TEXTS = st.sampled_from([None, "a", "\0a", "\x1c", "é" * 128, "é" * 129, "é" * 257])
TIMES = st.sampled_from([0, 1, clock.now(), clock.END_OF_TIME])
DEGREES = st.sampled_from([0.0, -90.0, 90.5, 180.0, -180.5, float("nan"), float("inf")])
EVENT = {"user_id": TEXTS, "event_id": TEXTS, "list_id": TEXTS, "time": TIMES}
POSITION = {"latitude": DEGREES, "longitude": DEGREES}
LISTS = st.builds(lambda n, size: json.dumps(["é" * size] * n), *[st.integers(1, 300)] * 2)
ROWS = {
    "checkins": (check_check_in, EVENT | {"place_id": TEXTS}),
    "interactions": (check_interaction, EVENT | {"place_id": TEXTS, "kind": st.just("save")}),
    "queries": (
        check_query,
        EVENT | POSITION | {f"destination_{name}": DEGREES for name in POSITION}
        | {"query": TEXTS, "travel_mode": st.sampled_from([None, "Walking", "flying"])},
    ),
    "places": (
        check_place,
        dict.fromkeys(SCHEMA, st.none()) | POSITION
        | dict.fromkeys(("place_id", "name", "merged_into"), TEXTS)
        | {"categories": LISTS, "update_time": TIMES, "prominence": DEGREES},
    ),
}  # fmt: skip
SOUND = {
    "user_id": "u",
    "place_id": "p",
    "query": "q",
    "kind": "save",
    "time": 1,
    "latitude": 1.0,
    "longitude": 1.0,
}


@pytest.mark.parametrize("kind", ROWS)
@settings(max_examples=10, deadline=None, derandomize=True)
@given(data=st.data())
def test_no_row_passes_that_publish_would_refuse(kind, data):
    check, fields = ROWS[kind]
    sound = {name: SOUND.get(name.removeprefix("destination_")) for name in fields}
    rows = [sound] + [sound | {name: data.draw(fields[name])} for name in [*fields] * 4]
    types = {name: SCHEMA.get(name.removeprefix("destination_"), pl.String) for name in fields}
    frame = pl.DataFrame(rows, types | ({"time": pl.Int64} if "time" in types else {}))
    frame = frame.with_row_index(LINE).with_columns(pl.lit(None, pl.String).alias(PROBLEM))
    result = checked(Cells(frame, Source(None, Layout(), None, Report(""))), kind)
    assert result[PROBLEM][0] is None
    for row in result.filter(pl.col(PROBLEM).is_null()).iter_rows(named=True):
        check(ITEM_OF[kind](row), clock.now())


def test_a_spreadsheets_totals_are_not_a_place(convert):
    done = convert(a_csv="id,name,lat,lon\np,Total,１,2\nTotal,,1,2\n", fails=True)
    assert list(done.places) == ["p"] and "totals" in done.rejected[0]["reason"]


def test_a_long_document_is_read_like_a_short_one(convert, monkeypatch):
    features = [feature({"name": "Å", "cell": 2**64 - 1, "n": 1.5}, id=n) for n in (1, 2.0)]
    content = json.dumps(collection(*features))
    short = convert("--keep=*", a_geojson=content).places
    monkeypatch.setattr(objects, "MOST_HELD_CHARACTERS", 60)
    long = convert("--keep=*", a_geojson=content).places
    for places in (short, long):
        assert list(places) == ["1", "2"] and position(places["2"]) == (10.74, 59.91)
        assert places["2"].attributes == {"cell": str(2**64 - 1), "n": "1.5"}
    assert "is not JSON" in convert(a_geojson=content[:-9], fails=True).error
