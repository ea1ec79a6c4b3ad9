import gzip
import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from pyarrow import parquet
from typer.testing import CliRunner

from wherenext.cli.main import app
from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.domain.window import Event

NOON = datetime(2012, 4, 3, 12, tzinfo=UTC)
EXPECTED = {"007": [Event(clock.from_datetime(NOON), "café")]}


@pytest.fixture
def convert(tmp_path):
    def run(*arguments, **files):
        for name, content in files.items():
            path = tmp_path / name.replace("_", ".")
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            arguments += (path,)
        command = ["convert", *map(str, arguments), f"--out={tmp_path}/out", "--json"]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        return json.loads(result.stdout), read_folder(tmp_path / "out")

    return run


def as_parquet(**columns):
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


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
        (
            [],
            {"a_jsonl": '\n{"user": {"id": "007"}, "placeId": "café", "timestamp": 1333454400}\n'},
        ),
        ([], {"a_json": '[{"user_id": "007", "place_id": "café", "time": "2012-04-03T12:00Z"}]'}),
        ([], {"a_parquet": as_parquet(user_id=["007"], place_id=["café"], time=[NOON])}),
    ],
)
def test_exports_of_one_check_in_agree(convert, options, files):
    assert convert(*options, **files)[1].check_ins == EXPECTED


def test_a_data_folder_takes_the_same_formats(tmp_path):
    (tmp_path / "checkins.parquet").write_bytes(
        as_parquet(uid=["007"], venueId=["café"], ts=[NOON])
    )
    assert read_folder(tmp_path).check_ins == EXPECTED


def test_a_data_folder_survives_conversion_whole(convert, city_folder, city):
    _, again = convert(*city_folder.iterdir())
    assert (again.check_ins, again.queries) == (city.check_ins, city.queries)
    for place in again.places:  # an undated row takes its new file's date
        place.update_time.CopyFrom(city.places[0].update_time)
    assert (again.places, again.weather) == (city.places, city.weather)


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("tsmc2014_NYC_head7.txt", 7, ("49bbd6c0f964a520f4531fe3", "Arts & Crafts Store")),
        ("snap_gowalla_nyc_rows_head200.txt", 200, ("23261", "")),
        (
            "tsmc2014_kaggle_TKY_first_days.csv.gz",
            None,
            ("4f0fd5a8e4b03856eeb6c8cb", "Cosmetics Shop"),
        ),
    ],
)
def test_published_files_convert_as_they_are(convert, real_data, name, rows, first):
    path = real_data / "formats" / name
    counts, dataset = convert(path)
    assert counts["checkins"] == (rows or gzip.decompress(path.read_bytes()).count(b"\n") - 1)
    assert (dataset.places[0].place_id, dataset.places[0].category) == first
    visited = {event.subject for events in dataset.check_ins.values() for event in events}
    assert visited == {place.place_id for place in dataset.places} and not counts["rejected"]


def test_foursquares_text_is_latin_1(convert):
    row = '1\tv\tc\tCafé "X\t40.7\t-74.0\t-240\tTue Apr 03 18:00:09 +0000 2012\r\n'
    assert convert(a_txt=row.encode("latin-1") * 2)[1].places[0].category == 'Café "X'


def test_geojson_gives_places(convert, real_data):
    square = {"type": "Polygon", "coordinates": [[[0, 50], [2, 50], [2, 52], [0, 52], [0, 50]]]}
    features = [
        {
            "type": "Feature",
            "id": 7,
            "properties": {"name": "Green", "leisure": "park"},
            "geometry": square,
        },
        {"type": "Feature", "properties": {}, "geometry": None},
    ]
    cafes = real_data / "formats" / "osm_japan_cafe.geojson.gz"
    counts, dataset = convert(cafes, b_geojson=json.dumps({"features": features}))
    assert (counts["places"], counts["rejected"]) == (3331, 1)
    first, park = dataset.places[0], dataset.places[-1]
    assert (first.name, first.location.latitude) == ("スターバックス (Starbucks)", 35.684236)
    assert (park.place_id, park.category, park.location.latitude, park.location.longitude) == (
        "7",
        "park",
        51,
        1,
    )


def test_bad_rows_are_counted_and_written_out_with_line_and_reason(convert, tmp_path):
    rows = [
        "user,place,time",
        "007,café,1333454400",
        "a,=1+1,noon",
        "",
        "a,b,c,d",
        "a,b,2012-04-03 12:00",
    ]
    counts, dataset = convert(a_csv="\n".join(rows), b_jsonl='{"user": 1}\n{oops\n')
    rejected = list(map(json.loads, (tmp_path / "out" / "rejected.jsonl").read_text().splitlines()))
    assert (dataset.check_ins, counts["rejected"]) == (EXPECTED, 5)
    assert [entry["line"] for entry in rejected] == [3, 5, 6, 1, 2]
    causes = ["not a time", "more cells", "--timezone", "no column named", "JSON"]
    assert all(cause in entry["reason"] for cause, entry in zip(causes, rejected, strict=True))
    assert rejected[0]["row"] == ["a", "=1+1", "noon"]


def test_the_minimum_visits_filter_drops_rare_places_and_their_visits(convert):
    rows = [f"u,{place},{1333454400 + n},40,-3" for n, place in enumerate("aaabb")]
    counts, dataset = convert("--min-visits=3", a_csv="\n".join(["user,place,time,lat,lon", *rows]))
    assert (counts["checkins"], counts["filtered"], [p.place_id for p in dataset.places]) == (
        3,
        2,
        ["a"],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,place,when,lat,lon\n1,2,3,4,5\n", "no column named time"),
        (b"user,place,time\n\xe9", "--encoding"),
    ],
)
def test_a_file_that_cannot_be_read_leaves_nothing_behind(convert, tmp_path, content, message):
    with pytest.raises(Exception, match=message):
        convert(a_csv=content)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_an_existing_folder_is_never_overwritten(convert):
    convert(a_csv="user,place,time\n007,café,1333454400\n")
    with pytest.raises(Exception, match="not empty"):
        convert(a_csv="user,place,time\nx,y,1333454400\n")
