import pytest

from tests.support.builders import NOW, consumed, place, query
from wherenext.domain.kinds import QUERIES, Topic
from wherenext.storage.log import ProducedRecord
from wherenext.storage.records import unpack
from wherenext.v1.records_pb2 import Record
from wherenext.v1.resources_pb2 import Location, Route

GREENWICH = Location(latitude=51.48)  # as version 1 wrote it, without its longitude of 0


@pytest.mark.parametrize("version", [0, 1, 2])
def test_a_missing_coordinate_is_zero_in_version_1_and_refused_since(version):
    route = Route(destination=GREENWICH)
    lists = {
        Topic.PLACES: {"places": [place("p", GREENWICH)]},
        Topic.EVENTS: {"queries": [query("ada", "q", location=GREENWICH, route=route)]},
    }
    batch = unpack(
        consumed(
            ProducedRecord(topic, None, Record(format_version=version, **items).SerializeToString())
            for topic, items in lists.items()
        )
    )
    if version == 2:
        assert ["both latitude" in letter.reason for letter in batch.dead_letters] == [True] * 2
    else:
        assert batch.places == [(place("p", Location(latitude=51.48, longitude=0)), NOW)]
        assert len(batch.events[QUERIES]) == 1 and not batch.dead_letters
