from zoneinfo import ZoneInfo

import pytest

from wherenext.common import clock
from wherenext.datasets.readers.values import parse_time

T = 1709540100  # 2024-03-04T08:15:00Z


def days(done):
    return [clock.iso(time)[:10] for _, time in sorted(done.visits)]


def visits_on(*times):
    return "user,place,time\n" + "".join(f"u,p{n},{time}\n" for n, time in enumerate(times))


def test_the_visitors_and_the_visits_columns_are_not_the_places(convert):
    header = "user,name,phone,rating,is_private,hidden,updated_at,venue_id,venue_name,time,lat,lon"
    done = convert(a_csv=f"{header}\nu,Ann Lee,555,1,false,true,{T},p,Flat 3B,{T},1,2\n")
    given = {field.name for field, _ in done.places["p"].ListFields()}
    assert given == {"place_id", "name", "location", "update_time", "undated"}
    assert done.places["p"].name == "Flat 3B" and "--map private=is_private" in done.printed


@pytest.mark.parametrize(
    ("column", "options"), [("venue_is_private", []), ("flag", ["--map=private=flag"])]
)
def test_a_flag_that_is_said_to_be_the_places_counts_from_any_row(convert, column, options):
    rows = f"user,place,time,lat,lon,{column}\nu,p,{T},1,2,false\nv,p,{T},1,2,true\n"
    assert convert(*options, a_csv=rows).places["p"].private


@pytest.mark.parametrize("unknown", ["NULL,NULL", ",", "0,0", "north,2", "91,2", "1,"])
def test_a_check_in_with_no_position_stays_and_another_places_its_place(convert, unknown):
    done = convert(a_csv=f"user,place,time,lat,lon\nu,p,{T},{unknown}\nv,p,{T},59.91,10.74\n")
    assert len(done.visits) == 2 and done.places["p"].location.latitude == 59.91


def test_a_places_file_outranks_what_check_ins_say(convert):
    visits = f"user,place,place_name,time,lat,lon\nu,p,Old,{T},1,2\n"
    [place] = convert(a_csv=visits, b_csv="id,name,lat,lon\np,New,3,4\n").dataset.places
    assert (place.name, place.location.latitude) == ("New", 3)


@pytest.mark.parametrize(
    ("header", "rest", "kinds"),
    [
        ("user,time,place,text", "p,good rye", (1, 0)),
        ("user,time,text", "rye", (0, 1)),
        ("user,time,place,search_term", "p,rye", (0, 1)),
        ("user,time,place,type", "p,Tapas", (1, 0)),
        ("user,time,place,event,text", "p,Jazz Night,loud", (1, 0)),
        ("user,time,place,event,text", "p,Check-In,loud", (1, 0)),
        ("user,time,place,event,text", ",search,rye", (0, 1)),
    ],
)
def test_a_rows_kind_comes_from_its_columns_or_is_stated(convert, header, rest, kinds):
    dataset = convert(a_csv=f"{header}\nu,{T},{rest}\n").dataset
    assert (len(dataset.check_ins), len(dataset.queries)) == kinds


def test_a_kind_that_is_unknown_is_named_and_left_out(convert):
    rows = (f"u,{kind},{kind},{T}" for kind in ("visit", "place_viewed", "blocked"))
    done = convert(a_csv="\n".join(["user,action,place,time", *rows]), fails=True)
    assert [place for place, _ in done.visits] == ["visit"]
    assert "unknown kind 'place_viewed': 1" in done.printed and len(done.rejected) == 2


def test_one_persons_export_lacks_only_its_user(convert):
    visit = {"id": "c", "createdAt": T, "venue": {"id": "p"}, "lat": 1, "lng": 2}
    error = convert(a_json={"count": 1, "items": [visit]}, fails=True).error
    assert "no column named user_id:" in error


def test_a_query_may_be_any_word_and_0_0_is_no_position(convert):
    done = convert(a_csv=f"user,time,query,lat,lon\nu,{T},null,0,0\nv,{T},null,,\n")
    assert done.dataset.queries["u"] == done.dataset.queries["v"]
    assert done.dataset.queries["u"][0].subject == "null"


@pytest.mark.parametrize(
    "text",
    [
        *(f"{T}{zeros}" for zeros in ("", "000", "000000", "000000000", ".0")),
        "202403040915",
        "20240304091500",
        "Mon Mar 04 2024 09:15:00 GMT+0100 (Central European Standard Time)",
        "2024-03-04T09:15:00+01:00[Europe/Oslo]",
        "2024-03-04 03:15:00 -0500 EST",
        "2024-03-04 03:15:00 America/New_York",
        "2024-03-04T03:15[America/New_York]",
        "04-Mar-24 9:15 AM",
        "4.3.2024 9:15",
        "9:15 am 4/3/24",
    ],
)
def test_spellings_of_one_time_agree(text):
    oslo = ZoneInfo("Europe/Oslo")
    assert parse_time("time", text, oslo, "dmy") == T * clock.SECOND


@pytest.mark.parametrize(
    "text",
    ["2024-03-04 08:15 +2500", "45355.34", "1.70954E+12", "2024", "2024-03-04 08:15 Mars/Base"],
)
def test_what_is_not_a_time_is_rejected(convert, text):
    done = convert("--timezone=UTC", a_csv=visits_on(text), fails=True)
    assert "is not a time" in done.rejected[0]["reason"]


@pytest.mark.parametrize(
    ("options", "times", "expected"),
    [
        ([], ["3/4/2024 18:18", "25/4/2024 09:00"], ["2024-04-03", "2024-04-25"]),
        ([], ["3/4/2024 6:18 PM", "4/25/2024 9:00 AM"], ["2024-03-04", "2024-04-25"]),
        ([], ["3/3/2024 18:18", "2024-04-05 09:00"], ["2024-03-03", "2024-04-05"]),
        (["--date-order=mdy"], ["3/4/2024 18:18"], ["2024-03-04"]),
        (["--date-order=ymd"], ["24/03/04 08:15"], ["2024-03-04"]),
    ],
)
def test_the_order_of_dates_is_the_whole_files(convert, options, times, expected):
    assert days(convert("--timezone=UTC", *options, a_csv=visits_on(*times))) == expected


@pytest.mark.parametrize(
    "times",
    [["3/4/2024 18:18", "5/6/2024 09:00"], ["24/03/04 08:15"], ["25/4/2024", "4/25/2024"]],
)
def test_a_file_that_does_not_settle_the_order_is_refused(convert, times):
    done = convert("--timezone=UTC", a_csv=visits_on(*times), fails=True)
    assert "--date-order" in done.error and not done.folder.exists()
