"""The command as a whole: what it reads, writes and says."""

import gzip
import json
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from tests.unit.datasets.files import as_parquet, as_workbook
from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.datasets.readers import table
from wherenext.domain.events import Event

NOON = datetime(2012, 4, 3, 12, tzinfo=UTC)
EXPECTED = {"007": [Event(clock.from_datetime(NOON), "café")]}
VISIT = {"user_id": "007", "place_id": "café", "time": "2012-04-03T12:00Z"}
NANOSECONDS = pa.array([1333454400_000000_789], pa.timestamp("ns", "Europe/Oslo"))


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ([], {"copy_csv": "id,user_id,venue_id,created_at\n1,007,café,2012-04-03 14:00:00+02\n"}),
        (["--columns=user,place,x,ts"], {"dump_txt": "007\tcafé\t\\N\t1333454400\n"}),
        (
            ["--timezone=Europe/Madrid"],
            {"a_tsv_gz": gzip.compress("User\tPOI\tTime\n007\tcafé\t2012-04-03 14:00\n".encode())},
        ),
        (
            ["--encoding=utf-16"],
            {"a_csv": "user;place;ts\n007;café;1333454400000\n".encode("utf-16")},
        ),
        (
            ["--map=user_id=who", "--map=time=when"],
            {"a_csv": "who,place,when,time\n007,café,1333454400,x\n"},
        ),
        (["--timezone=UTC"], {"a_csv": "user,place,date,time\n007,café,2012-04-03,12:00\n"}),
        (
            [],
            {"a_jsonl": '\n{"user": {"id": "007"}, "placeId": "café", "timestamp": 1333454400}\n'},
        ),
        ([], {"a_json": [VISIT]}),
        ([], {"a_jsonl": [VISIT | {"score": float("nan")}]}),
        ([], {"lines_json": f"{json.dumps(VISIT)}\n" * 2}),
        ([], {"reply_json": {"count": 1, "response": {"items": [VISIT]}}}),
        ([], {"a_parquet": as_parquet(user_id=["007"], place_id=["café"], time=[NOON])}),
        ([], {"a_parquet": as_parquet(user=[b"007"], place=["café".encode()], time=NANOSECONDS)}),
        ([], {"a_ods": as_workbook(a=[["Visits"], list(VISIT), ["007", "café", 1333454400]])}),
    ],
)
def test_exports_of_one_check_in_agree(convert, options, files):
    assert convert(*options, **files).dataset.check_ins == EXPECTED


def test_a_data_folder_takes_the_same_formats(tmp_path):
    (tmp_path / "checkins.parquet").write_bytes(
        as_parquet(uid=["007"], venueId=["café"], ts=[NOON])
    )
    assert read_folder(tmp_path).check_ins == EXPECTED


def test_a_data_folder_survives_conversion_whole(convert, city_folder, city):
    again = convert(*city_folder.iterdir()).dataset
    assert (again.check_ins, again.queries) == (city.check_ins, city.queries)
    for place in again.places:  # an undated row takes its new file's date
        place.update_time.CopyFrom(city.places[0].update_time)
    assert (again.places, again.weather) == (city.places, city.weather)


def test_foursquares_text_is_latin_1(convert):
    row = '1\tv\tc\tCafé "X\t40.7\t-74.0\t-240\tTue Apr 03 18:00:09 +0000 2012\r\n'
    assert convert(a_txt=row.encode("latin-1") * 2).places["v"].category == 'Café "X'


def test_each_sheet_of_a_workbook_is_read_or_named(convert):
    places = [["id", "lat", "lon"], [7, 59.91, 10.74]]
    visits = [["user", "place", "time"], ["u", 7, 1333454400]]
    done = convert(a_ods=as_workbook(Notes=[["From Ann"]], Places=places, Visits=visits))
    assert list(done.places) == ["7"] == [place for place, _ in done.visits]
    assert "sheet 'Notes' was left out" in done.printed


def test_a_day_that_no_calendar_has_costs_at_most_its_row(convert):
    days = pa.array([2**31 - 1, 15000], pa.date32())
    places = {"id": ["a", "b"], "lat": [1, 2], "lon": [3, 4]}
    assert list(convert(a_parquet=as_parquet(**places, valid_to=days)).places) == ["a", "b"]
    done = convert("--timezone=UTC", a_parquet=as_parquet(**places, updated_at=days), fails=True)
    assert list(done.places) == ["b"] and "'infinity' is not a time" in done.rejected[0]["reason"]


def test_no_type_of_column_stops_a_parquet_file(convert):
    columns = {
        "zoned": pa.array([0], pa.timestamp("s", "+05:30")),
        "wide": pa.array([7], pa.decimal256(60, 1)),
        "json": pa.array(['{"a": 1}'], pa.json_()),
        "bytes": [[b"a", b"\xff"]],
        "days": pa.array([[2**31 - 1]], pa.list_(pa.date32())),
    }
    place = convert("--keep=*", a_parquet=as_parquet(id=[1], lat=[1], lon=[2], **columns)).places[
        "1"
    ]
    assert set(place.attributes) == set(columns)
    assert (place.attributes["wide"], place.attributes["json"]) == ("7.0", '{"a": 1}')
    assert place.attributes["zoned"].startswith("1970-01-01 00:00:00")


def test_bad_rows_are_counted_and_written_out_with_line_and_reason(convert):
    rows = ["user,place,time", "007,café,1333454400", "a,=1+1,noon", "", "a,b,c,d"]
    rows += "a,b,2012-04-03 12:00", "NULL,b,1333454400"
    lines = f'{json.dumps(VISIT)}\n{{"user_id": 1}}\n{{oops\n'
    done = convert("--json", "--max-rejected=80", a_csv="\n".join(rows), b_jsonl=lines)
    assert (done.dataset.check_ins, json.loads(done.printed)["rejected"]) == (EXPECTED, 6)
    assert [entry["line"] for entry in done.rejected] == [3, 5, 6, 7, 2, 3]
    causes = ["not a time", "more cells", "--timezone", "user_id is required", "time is", "JSON"]
    assert all(c in entry["reason"] for c, entry in zip(causes, done.rejected, strict=True))
    assert done.rejected[0]["row"] == ["a", "=1+1", "noon"]


@pytest.mark.parametrize(("bad", "fails"), [(1, False), (2, True)])
def test_it_fails_when_over_a_tenth_of_any_file_is_rejected(convert, bad, fails):
    rows = [f"u,p,{'never' if n < bad else 1333454400 + n}" for n in range(10)]
    places = "id,lat,lon\n" + "".join(f"{n},1,2\n" for n in range(100))
    done = convert(a_csv="\n".join(["user,place,time", *rows]), b_csv=places, fails=fails)
    assert len(done.visits) == 10 - bad and ("20% of the rows" in done.error) == fails


def test_it_says_what_it_made_of_each_file(convert):
    places = "code,title,lat,lon,owner\x1b,hours\np,Mill,1,2,x,ask\np,Mill,1,2,x,\n"
    visits = "user,place,time,event_id\nu,p,1333454400,e\nu,gone,1333454401,e\n"
    printed = convert("--map=place_id=code", a_csv=places, b_csv=visits).printed
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert lines[0].endswith("a.csv: places; 2 places") and "b.csv: check-ins" in printed
    assert {
        "place_id <- code",
        "name <- title",
        "ignored: owner",
        "place_id <- place",
        "opening hours that cannot be read, and count as unknown: 1, such as 'ask' on line 2",
        "place ids that are on several rows, which merge into one place: 1, such as 'p'",
        "event ids that a user has on several rows of checkins, which count once: 1, such as 'e'",
        "check-ins at a place that no file gives: 1, such as 'gone'",
    } <= set(lines)


def test_the_minimum_visits_filter_drops_rare_places_and_their_visits(convert):
    rows = [f"u,{place},{1333454400 + n},40,-3" for n, place in enumerate("aaabb")]
    done = convert("--min-visits=3", "--json", a_csv="\n".join(["user,place,time,lat,lon", *rows]))
    counts = json.loads(done.printed)
    assert (counts["checkins"], counts["filtered"], list(done.places)) == (3, 2, ["a"])


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("--json", "user,place,when,lat,lon\n1,2,3,4,5\n", "no column named time"),
        ("--json", b"user,place,time\n\xe9", "--encoding"),
        ("--json", "id,lat,Lat,lon\n1,2,3,4\n", "two columns are named lat"),
        ("--map=private=member", "id,lat,lon,members\n1,2,3,true\n", "no file has that column"),
        ("--keep=colour", "id,lat,lon,color\n1,2,3,red\n", "no file has that column"),
        ("--ignore=usr", "id,lat,lon,user\n1,2,3,ann\n", "no file has that column"),
    ],
)
def test_a_file_that_cannot_be_read_leaves_nothing(convert, tmp_path, option, content, message):
    assert message in convert(option, a_csv=content, fails=True).error
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize("name", ["a_parquet", "a_xlsx", "a_json", "a_geojson", "a_csv_gz"])
def test_a_file_that_is_not_what_its_name_says_is_named(convert, name):
    error = convert(**{name: '{"features": [{"type": "Feat'}, fails=True).error
    assert name.replace("_", ".") in error


def test_an_existing_folder_is_never_overwritten(convert):
    first = convert(a_csv="user,place,time\n007,café,1333454400\n")
    again = convert(f"--out={first.folder}", a_csv="user,place,time\nx,y,1333454400\n", fails=True)
    assert "not empty" in again.error and first.dataset.check_ins == EXPECTED


def test_the_folder_depends_on_nothing_but_the_files(convert, monkeypatch):
    days = [f"{n % 9 + 1}/4/2012" for n in range(39)] + ["25/4/2012"]
    visits = [f"u,p{n * 7 % 19},{day},{n % 4},{n + 1},2" for n, day in enumerate(days)]
    places = [f"q{n * 7 % 19},{n + 1},2,{day},b;a;c" for n, day in enumerate(days)]
    files = {
        "a_csv": "\n".join(["user,place,time,category,lat,lon", *visits]),
        "b_csv": "\n".join(["id,lat,lon,updated_at,categories", *places]),
    }
    first = convert("--public", "--timezone=UTC", **files).folder
    monkeypatch.setattr(table, "BATCH_ROWS", 7)
    second = convert("--public", "--timezone=UTC", **files).folder
    for name in ("checkins.csv.gz", "places.csv.gz"):
        assert len({gzip.decompress((each / name).read_bytes()) for each in (first, second)}) == 1


@pytest.mark.slow
def test_services_do_not_load_the_readers_libraries():
    modules = ("cli.main", "features.service", "gateway.service", "scoring.service")
    code = f"import sys, {', '.join(f'wherenext.{m}' for m in modules)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {b"polars", b"shapely", b"ijson", b"python_calamine"} & set(loaded.split())
