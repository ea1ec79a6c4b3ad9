import gzip
from zoneinfo import ZoneInfo

import pytest

from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.datasets.readers.values import parse_time
from wherenext.errors import InvalidInput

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


SPELLINGS = {
    "view": "VIEW viewed Click tapped place_viewed view_item select_content PlaceDetailsOpened",
    "save": "Save saved favorite Favourited bookmark place_liked add_to_wishlist favorite_added",
    "directions": "Directions navigate get_directions directions_clicked navigation_started",
    "dismiss": "DISMISS dismissed hide_place not_interested dislike",
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_an_apps_word_for_an_interaction_never_makes_a_check_in(convert, kind):
    words = SPELLINGS[kind].split()
    rows = (f"u,{word},p{n},{T + n}" for n, word in enumerate(words))
    done = convert(a_csv="\n".join(["user,type,place,time", *rows]))
    assert done.interactions == [f"{kind}:p{n}" for n in range(len(words))] and not done.visits
    assert "a.csv: interactions;" in done.printed and f"taken for {kind}: 1" in done.printed


@pytest.mark.parametrize("word", ["place_blocked", "impression", "unfavorite", "call"])
def test_a_kind_that_is_unknown_is_named_and_left_out_until_it_is_explained(convert, word):
    assert convert(a_csv=f"user,type,place,time\nu,{word},p,{T}", fails=True).rejected
    rows = f"user,action,place,time\nu,visit,a,{T}\nu,{word},b,{T}"
    done = convert(a_csv=rows, fails=True)
    assert [place for place, _ in done.visits] == ["a"] and not done.interactions
    assert f"unknown kind '{word}': 1" in done.printed
    assert f"--kind {word!r}=KIND" in done.rejected[0]["reason"]
    assert convert(f"--kind={word.upper()}=dismiss", a_csv=rows).interactions == ["dismiss:b"]
    assert "rows that --kind skips: 1" in convert(f"--kind={word}=skip", a_csv=rows).printed
    assert "--kind takes" in convert(f"--kind={word}=ban", a_csv=rows, fails=True).error


def test_a_file_with_no_kind_that_is_named_for_an_interaction_holds_no_check_ins(convert):
    rows = f"user,place,time\nu,p,{T}"
    done = convert(Favorites_csv=rows, log_csv=rows)
    assert done.interactions == ["save:p"] and len(done.visits) == 1
    assert "by the file's name" in done.printed


@pytest.mark.parametrize(("position", "places"), [("lat,lon", []), ("venue_lat,venue_lon", ["p"])])
def test_where_someone_was_as_they_viewed_a_place_is_not_where_it_is(convert, position, places):
    done = convert(a_csv=f"user,place,event,time,{position}\nu,p,view,{T},1,2\n")
    assert list(done.places) == places
    assert ("interactions with a place that no file gives" in done.printed) != bool(places)


def test_every_kind_of_event_keeps_its_ids(convert):
    rows = (f"u,{kind},p,rye,{T},e,L-{kind}" for kind in ("checkin", "search", "save"))
    dataset = convert(
        a_csv="\n".join(["user,event,place,query,time,eventId,listId", *rows])
    ).dataset
    events = [each["u"][0] for each in (dataset.check_ins, dataset.queries, dataset.interactions)]
    assert [(event.subject, event.event_id, event.list_id) for event in events] == [
        ("p", "e", "L-checkin"),
        ("rye", "e", "L-search"),
        ("save:p", "e", "L-save"),
    ]


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("interactions", f"user,place,time\nu,p,{T}", "no column named kind"),
        ("interactions", f"user,place,kind,time\nu,p,poke,{T}", "line 2: kind 'poke' is unknown"),
        ("interactions", f"user,place,kind,time\nu,p,,{T}", "line 2: kind is empty"),
        ("interactions", f"user,place,kind,time\nu,p,visit,{T}", "belongs in the checkins file"),
        ("checkins", f"user,place,kind,time\nu,p,view,{T}", "belongs in the interactions file"),
        ("checkins", f"user,place,list_id,time\nu,p,{'x' * 999},{T}", "line 2: list_id"),
    ],
    ids=lambda value: value[:30],
)
def test_a_folder_with_a_doubtful_event_says_why(tmp_path, name, rows, message):
    (tmp_path / f"{name}.csv").write_text(rows)
    with pytest.raises(InvalidInput, match=message):
        read_folder(tmp_path)


def test_a_folder_that_was_converted_without_list_ids_still_means_what_it_says(tmp_path):
    rows = f"user_id,place_id,time,event_id\nNone,NA,{T},\n"
    (tmp_path / "checkins.csv.gz").write_bytes(gzip.compress(rows.encode()))
    assert read_folder(tmp_path).check_ins["None"][0].subject == "NA"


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
