import gzip
from zoneinfo import ZoneInfo

import pytest

from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.datasets.readers.values import parse_time
from wherenext.domain.events import Event
from wherenext.errors import InvalidInput

NOON = 1_333_454_400 * clock.SECOND  # 2012-04-03T12:00:00Z
CLEAN = "user_id,place_id,time\n007,café,2012-04-03T12:00:00Z\n"


def read(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_folder(folder, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "Export, 3 April\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN + CLEAN,
        'Time,Note,Place ID,USER_ID,event_id\n1333454400,"a\nb",café,007,NULL\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, "checkins.csv", text).check_ins == {"007": [Event(NOON, "café")]}


def test_a_gzipped_file_under_another_spelling_is_found(tmp_path):
    assert read(tmp_path, "Check-Ins.CSV.gz", gzip.compress(CLEAN.encode())).check_ins
    with pytest.raises(InvalidInput, match="keep one"):
        read(tmp_path, "checkins.csv", CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        "2012-04-03 14:00:00+02",
        "1333454400000",
        "1333454400.0",
        "Tue Apr 03 12:00:00 +0000 2012",
        "3 April 2012 2:00 pm GMT+2",
        "2012/04/03 12:00 UTC",
        "2012-04-03 08:00",
    ],
)
def test_spellings_of_one_time_agree(text):
    assert parse_time("time", text, ZoneInfo("America/New_York")) == NOON


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("Z", ""), "line 2: time .* has no time zone"),
        (CLEAN.replace("2012-04-03T", "04/03/2012 "), "line 2: .* more than one date"),
        (CLEAN.replace("2012-04-03T", ""), "line 2: .* more than one date"),
        (CLEAN.replace("2012", "2099"), "line 2: .* future"),
        (CLEAN + ",p,1333454400\n", "line 3: user_id is required"),
        (CLEAN + "a,b,c,1333454400\n", "line 3: more cells"),
        (CLEAN + 'a,"b,1333454400\nc,d,1333454400\n', "line 3: a quote is opened"),
        (CLEAN.replace("place_id", "spot"), "no column named place_id"),
        (CLEAN.encode("latin-1"), "not UTF-8"),
        ("user_id,place_id,time\n", "no rows"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, "checkins.csv", content)


def test_places_take_decimal_commas_and_keep_an_empty_flag_unset(tmp_path):
    text = "place_id;latitude;longitude;private;hidden\np;40,5;-3,25;;TRUE\n"
    [place] = read(tmp_path, "places.csv", text).places
    assert (place.location.latitude, place.location.longitude) == (40.5, -3.25)
    assert place.hidden and not place.HasField("private")


def test_a_place_needs_its_position_unless_its_row_sets_only_flags(tmp_path):
    (tmp_path / "places.csv").write_text("id,name,lat,lon,hidden\na,,,,false\nb,Bar,,,false\n")
    with pytest.raises(InvalidInput, match="line 3: latitude and longitude are required"):
        read_folder(tmp_path)


def test_what_convert_wrote_is_taken_as_it_stands(tmp_path):
    header = "place_id,name,category,latitude,longitude,private,hidden,update_time"
    rows = gzip.compress(f"{header}\r\nNULL,None,[x],0.0,0.0,False,,\r\n".encode())
    [place] = read(tmp_path, "places.csv.gz", rows).places
    assert (place.place_id, place.name, place.category) == ("NULL", "None", "[x]")
    assert place.HasField("location") and place.HasField("private") and place.undated


def test_a_folder_says_what_it_leaves_out(tmp_path, capsys):
    read(tmp_path, "places.csv", "id,lat,lon,members_only,hours\np,1,2,true,ring first\n")
    said = capsys.readouterr().err
    assert "ignored: members_only" in said and "cannot be read" in said


def test_a_view_is_not_read_as_a_check_in(tmp_path):
    with pytest.raises(InvalidInput, match="line 2: kind 'view' belongs in the interactions file"):
        read(tmp_path, "checkins.csv", "user,place,time,event\nu,p,1333454400,view\n")
