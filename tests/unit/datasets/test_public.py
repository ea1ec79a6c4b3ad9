import pytest

from wherenext.common import clock
from wherenext.datasets.folder import read_folder
from wherenext.domain.places import apply_update, current, parse_place
from wherenext.domain.visibility import min_visitors
from wherenext.v1.resources_pb2 import Place

HEADER = "id,category,categories,private,hidden,lat,lon,updated_at\n"
LATER = "2024-03-04T08:15:00Z"


@pytest.fixture(params=["convert", "folder"])
def read_public(request, convert, tmp_path):
    def read(rows):
        if request.param == "convert":
            return convert("--public", a_csv=HEADER + rows).dataset.places
        (tmp_path / "places.csv").write_text(HEADER + rows)
        return read_folder(tmp_path, public=True).places

    return read


def public_ids(updates):
    stored = {update.place_id: parse_place(None) for update in updates}
    for update in updates:
        apply_update(stored[update.place_id], update, clock.now())
    return {place_id for place_id, each in stored.items() if min_visitors(current(each)) == 0}


def test_a_place_is_judged_by_all_of_its_rows(read_public):
    rows = f"""cafe,Cafe,,,,1,2,
dated,Cafe,,,,1,2,{LATER}
bare,,,,,1,2,
chosen,Home,,false,,1,2,
club,Bar,,,,1,2,
club,,,true,,,,
home,Home (private),,,,1,2,2020-01-01T00:00Z
home,,,,,1,2,{LATER}
shelter,Charity,Office;Homeless Shelter,,,1,2,
partial,,,,false,,,
"""
    assert public_ids(read_public(rows)) == {"cafe", "dated", "bare", "chosen"}


@pytest.mark.parametrize("time", ["", LATER])
def test_a_flag_set_through_publish_is_never_loosened(read_public, time):
    earlier = Place(place_id="p", private=True, update_time=clock.timestamp(clock.DAY))
    updates = read_public(f"p,Cafe,,,,1,2,{time}\n")
    assert public_ids(updates) == {"p"}
    assert not public_ids([earlier, *updates]) and not public_ids([*updates, earlier])


def test_a_place_closes_again_when_a_later_file_says_it_is_a_home(read_public):
    assert not public_ids([*read_public("p,,,,,1,2,\n"), *read_public("p,Home,,,,1,2,\n")])


def test_check_ins_and_rejected_rows_count_in_the_judgement(convert):
    places = "id,private,lat,lon\ncafe,,1,2\nhome,,1,2\nclub,,1,2\nclub,members,1,2\n"
    kinds = ("home", "Home (private)"), ("flat", "Office"), ("flat", "Apartment"), ("bar", "Bar")
    visits = "user,time,lat,lon,is_private,place,category\n"
    visits += "".join(f"u,{LATER},1,2,false,{place},{kind}\n" for place, kind in kinds)
    done = convert("--public", "--max-rejected=25", a_csv=places, b_csv=visits)
    assert public_ids(done.dataset.places) == {"cafe", "bar"}
    plain = convert(b_csv=visits).folder
    assert public_ids(read_folder(plain, public=True).places) == {"bar"}
    assert not public_ids(read_folder(plain).places)


def test_a_place_that_a_home_is_merged_into_is_not_made_public(convert):
    rows = ["id,category,private,merged_into,lat,lon", "home,Home,,b,,", "b,,,c,,", "c,Cafe,,b,1,2"]
    rows += "club,,true,bar,,", "bar,Bar,,,1,2", "old,Cafe,,cafe,,", "cafe,Cafe,,,1,2"
    assert public_ids(convert("--public", a_csv="\n".join(rows)).dataset.places) == {"cafe"}
