"""A field that is added to Place must pass these, which follow it wherever it goes."""

import json

import pytest

from tests.support.builders import MADRID, NOW, at, consumed, place
from wherenext.common import clock
from wherenext.datasets.convert import convert
from wherenext.datasets.folder import read_folder
from wherenext.datasets.readers.columns import Layout
from wherenext.domain import place_fields
from wherenext.domain.kinds import PLACES, Topic
from wherenext.domain.place_fields import PLACE_COLUMNS, PLACE_FIELDS, set_fields, shown_fields
from wherenext.domain.places import apply_update, current, parse_place
from wherenext.domain.validation import check_place
from wherenext.errors import InvalidInput
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import Part
from wherenext.storage.archive_tables import as_table
from wherenext.storage.records import pack, unpack
from wherenext.v1.recommender_pb2 import RecommendedPlace
from wherenext.v1.resources_pb2 import Location, Place

VALUES = {
    str: lambda name: f"a {name}",
    bool: lambda name: True,
    float: lambda name: 0.1,
    list: lambda name: [f"{name} é", 'a "b", c'],
    dict: lambda name: {"b": name, "a": ""},
    Location: lambda name: MADRID,
}
ABOUT_THE_UPDATE = {"update_time", "clear_fields", "undated"}
FULL = Place(
    place_id="p", update_time=at(0), **{f.name: VALUES[f.type](f.name) for f in PLACE_FIELDS}
)


def test_the_table_has_every_field_of_a_place():
    listed = {field.name for field, _ in FULL.ListFields()}
    assert listed | ABOUT_THE_UPDATE == set(Place.DESCRIPTOR.fields_by_name)


def test_every_field_is_merged_into_the_store():
    apply_update(stored := parse_place(None), FULL, NOW)
    stored.place.update_time.CopyFrom(FULL.update_time)
    assert stored.place == FULL


def test_every_field_is_archived(tmp_path):
    batch = unpack(consumed(pack(PLACES, None, [FULL], NOW)))
    Archive(tmp_path).write(Part(Topic.PLACES, 0, 0, NOW), as_table(Topic.PLACES, batch))
    assert Archive(tmp_path).places() == [FULL]


def test_every_field_is_converted_and_read(tmp_path):
    row = dict(zip(PLACE_COLUMNS, place_fields.to_row(FULL), strict=True))
    row |= {"place_id": "p", "update_time": clock.iso(NOW)}
    (tmp_path / "in.json").write_text(json.dumps(row))
    convert([tmp_path / "in.json"], tmp_path / "out", Layout(), None, 0)
    assert read_folder(tmp_path / "out").places == [FULL]


def test_answers_have_every_field_that_is_for_users():
    shown = RecommendedPlace(**shown_fields(FULL))
    left_out = set(Place.DESCRIPTOR.fields_by_name) - {f.name for f, _ in shown.ListFields()}
    assert left_out == {"private", "hidden", "prominence", "merged_into", *ABOUT_THE_UPDATE}


@pytest.mark.parametrize("name", [field.name for field in PLACE_FIELDS if field.type is str])
def test_every_text_has_a_limit(name):
    with pytest.raises(InvalidInput, match=f"{name} has 257 characters"):
        check_place(place("p", **{name: "x" * 257}), NOW)


@pytest.mark.parametrize("undated", [False, True])
@pytest.mark.parametrize("name", [field.name for field in PLACE_FIELDS if field.can_be_cleared])
def test_a_field_is_cleared_alone(name, undated):
    clearing = Place(place_id="p", clear_fields=[name], undated=undated)
    check_place(clearing, NOW)
    apply_update(stored := parse_place(None), FULL, NOW)
    apply_update(stored, clearing, NOW + 1)
    assert dict(set_fields(current(stored))) == {
        f: v for f, v in set_fields(FULL) if f.name != name
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"prominence": 4.5}, "prominence must be between 0 and 1"),
        ({"prominence": float("nan")}, "prominence must be between 0 and 1"),
        ({"categories": ["x"] * 201}, "categories has 201 entries"),
        ({"other_names": ["x" * 257]}, "an entry of other_names has 257 characters"),
        ({"attributes": {f"{n:02}": "x" * 200 for n in range(20)}}, "attributes has 4040"),
        ({"merged_into": "p"}, "merged_into must name another place"),
        ({"clear_fields": ["location"]}, "clear_fields may name"),
        ({"clear_fields": ["brand"], "brand": "b"}, "clear_fields may name"),
    ],
)
def test_a_bad_value_is_refused_by_name(fields, message):
    with pytest.raises(InvalidInput, match=message):
        check_place(place("p", **fields), NOW)
