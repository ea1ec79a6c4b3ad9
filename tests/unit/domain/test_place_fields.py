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
from wherenext.domain.place_fields import PLACE_COLUMNS, PLACE_FIELDS, shown_fields
from wherenext.domain.places import apply_update, parse_place
from wherenext.domain.validation import check_place
from wherenext.errors import InvalidInput
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import Part
from wherenext.storage.archive_tables import as_table
from wherenext.storage.records import pack, unpack
from wherenext.v1.recommender_pb2 import RecommendedPlace
from wherenext.v1.resources_pb2 import Location, Place

VALUES = {str: lambda name: f"a {name}", bool: lambda name: True, Location: lambda name: MADRID}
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


def test_answers_have_every_field_but_the_flags():
    shown = RecommendedPlace(**shown_fields(FULL))
    left_out = set(Place.DESCRIPTOR.fields_by_name) - {f.name for f, _ in shown.ListFields()}
    assert left_out == {"private", "hidden", *ABOUT_THE_UPDATE}


@pytest.mark.parametrize("name", [field.name for field in PLACE_FIELDS if field.type is str])
def test_every_text_has_a_limit(name):
    with pytest.raises(InvalidInput, match=f"{name} has 257 characters"):
        check_place(place("p", **{name: "x" * 257}), NOW)
