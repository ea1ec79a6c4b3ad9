"""The files in WHERENEXT_TEST_DATA: `cases`, each of which stands for a fault, and `formats`."""

import gzip

import pytest

from wherenext.common import clock
from wherenext.domain.visibility import is_lived_in, min_visitors

MORNING, BAKERY = "2024-03-04T08:15", "Harbour Bakery"
HERE = 59.91, 10.74


def facts(done):
    dataset = done.dataset
    places = dataset.places
    return {
        "ids": [place.place_id for place in places],
        "names": [place.name for place in places],
        "categories": [place.category for place in places],
        "at": [(place.location.latitude, place.location.longitude) for place in places],
        "hidden": [place.hidden for place in places],
        "flagged": [place.HasField("private") for place in places],
        "visited": [place for place, _ in done.visits],
        "times": [clock.iso(time)[:16] for _, time in done.visits],
        "interactions": done.interactions,
        "queries": len(dataset.queries),
        "rejected": len(done.rejected),
    }


CASES = {
    "visit-private-flag.csv": {"flagged": [False, False]},
    "visitor-name.csv": {"names": [BAKERY]},
    "visit-with-note.csv": {"visited": ["p1", "p2", "p1"], "queries": 0},
    "mixed-events.csv": {"visited": ["p1"], "interactions": ["view:p2"], "rejected": 1},
    "osm-with-editor.geojson": {"ids": ["node/11"], "visited": []},
    "osm-place-tag.geojson": {"ids": ["node/11", "node/12"]},
    "row-number-id.geojson row-number-id-visits.csv": {"ids": ["p17", "p42"]},
    "osm-shared-id.csv": {"ids": ["node/501", "way/501"]},
    "same-spot-no-id.geojson": {"ids": ["59.91,10.74,Mall Shoes", "59.91,10.74,Mall Books"]},
    "overture.geojson": {"categories": ["bakery", "restaurant"], "hidden": [False, True]},
    "overture.parquet": {"names": [BAKERY], "categories": ["bakery"], "at": [HERE]},
    "overpass.json": {"names": [BAKERY, "North Park"], "categories": ["bakery", "park"]},
    "overpass-elements.jsonl": {"names": [BAKERY], "categories": ["bakery"]},
    "features.geojsonl": {"names": [BAKERY, "Old Mill"]},
    "osm-amenity-or-shop.csv": {"categories": ["cafe", "bakery", "museum"]},
    "cat-objects.jsonl": {"names": ["Old Mill"], "categories": ["Museum"]},
    "fsq-os.parquet": {"categories": ["Bakery", "Restaurant"], "hidden": [False, True]},
    "yelp-business.json": {"categories": ["Bakeries", "Restaurants"], "hidden": [False, True]},
    "wkt.csv": {"at": [HERE]},
    "zero-zero.csv": {"at": [HERE]},
    "areas.geojson": {"at": [(-16.8, 180), (59.6, 10.6)]},
    "null-words-places.csv": {"names": [""], "categories": [""]},
    "null-position.csv": {"visited": ["p1", "p1"], "at": [HERE]},
    "day-first.csv --timezone=UTC": {
        "times": ["2024-04-03T18:18", "2024-04-25T09:00", "2024-05-07T12:30"]
    },
    "compact-time.csv --timezone=UTC": {"times": [MORNING, "2024-03-04T09:15"]},
    "two-digit-year.csv --timezone=UTC --date-order=ymd": {"times": [MORNING]},
    "date-and-time.csv --timezone=UTC": {"times": [MORNING]},
    "microseconds.jsonl": {"times": [MORNING]},
    "nanoseconds.parquet": {"times": [MORNING]},
    "zone-spellings.csv": {"times": [MORNING] * 4},
    "binary-strings.parquet": {"ids": ["p1"], "names": ["Old Mill"]},
    "infinite-date.parquet": {"ids": ["p1", "p2"]},
    "bad-offset.csv": {"ids": ["p2"], "rejected": 1},
    "two-files-places.csv two-files-visits.csv --map=place_id=code": {
        "ids": ["p1"],
        "visited": ["p1"],
    },
    "workbook.xlsx": {"names": ["Old Mill"], "at": [HERE]},
}
REFUSED = {
    "map-typo.csv --map=private=member_only": "no file has that column",
    "null-words.csv": "no row was converted",
    "two-digit-year.csv --timezone=UTC": "--date-order",
    "swarm.json": "no column named user_id:",
}


@pytest.mark.parametrize("arguments", CASES)
def test_each_case_gives_its_right_result(convert, real_data, monkeypatch, arguments):
    monkeypatch.chdir(real_data / "cases")
    expected = CASES[arguments]
    found = facts(convert(*arguments.split(), fails="rejected" in expected))
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize("arguments", REFUSED)
def test_each_case_that_cannot_be_read_says_why(convert, real_data, monkeypatch, arguments):
    monkeypatch.chdir(real_data / "cases")
    assert REFUSED[arguments] in convert(*arguments.split(), fails=True).error


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("tsmc2014_NYC_head7.txt", 7, ("49bbd6c0f964a520f4531fe3", "Arts & Crafts Store")),
        ("snap_gowalla_nyc_rows_head200.txt", 200, ("23261", "")),
        (
            "tsmc2014_kaggle_TKY_first_days.csv.gz",
            8261,
            ("4f0fd5a8e4b03856eeb6c8cb", "Cosmetics Shop"),
        ),
    ],
)
def test_published_check_ins_convert_as_they_are(convert, real_data, name, rows, first):
    done = convert(real_data / "formats" / name)
    places = done.dataset.places
    assert f": {rows:,} checkins" in done.printed and not done.rejected
    assert (places[0].place_id, places[0].category) == first
    assert {place for place, _ in done.visits} == {place.place_id for place in places}
    assert not any(place.HasField("private") for place in places)


@pytest.mark.parametrize(
    ("name", "count", "brands", "addresses"),
    [
        ("osm_orange_county_food.geojson.gz", 737, 71, 325),
        ("overture_places_us.parquet", 3425, 575, 3416),
    ],
)
def test_published_catalogues_are_public_but_for_dwellings(
    convert, real_data, name, count, brands, addresses
):
    done, again = (convert(real_data / "formats" / name) for _ in range(2))
    places = done.dataset.places
    assert len(places) == count and all(place.category for place in places)
    assert sum(bool(place.brand) for place in places) == brands
    assert sum(bool(place.address) for place in places) == addresses
    assert all((min_visitors(place) == 0) != is_lived_in(place) for place in places)
    written = ((each.folder / "places.csv.gz").read_bytes() for each in (done, again))
    assert len(set(map(gzip.decompress, written))) == 1


def test_features_with_only_a_name_convert(convert, real_data):
    places = convert(real_data / "formats" / "osm_japan_cafe.geojson.gz").dataset.places
    assert (len(places), places[0].place_id) == (3330, "35.684236,139.7390476")
    assert places[0].name == "スターバックス (Starbucks)"
