"""A kind that is added to the table must pass these, which follow it wherever it goes."""

import pytest

from tests.support.builders import MADRID, NOW, check_in, consumed, interaction, query
from wherenext.domain.kinds import EVENT_KINDS, KINDS
from wherenext.domain.window import Window, user_hash
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import Part
from wherenext.storage.archive_tables import as_batch, as_table
from wherenext.storage.records import pack, unpack
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.training_set import read_training_set
from wherenext.v1.events_pb2 import GetUserResponse, PublishRequest
from wherenext.v1.records_pb2 import Record

EXAMPLES = {
    "check_ins": check_in("ada", "cafe", event_id="7", list_id="feed"),
    "interactions": interaction("ada", "save", "a:b", event_id="7", list_id="feed"),
    "queries": query("ada", "tea", event_id="7", location=MADRID),
}


def test_every_list_of_the_protos_is_a_kind():
    lists = {field.name for field in Record.DESCRIPTOR.fields if field.is_repeated}
    assert lists == KINDS.keys() >= set(PublishRequest.DESCRIPTOR.fields_by_name)


@pytest.mark.parametrize("attribute", ["code", "window_prefix"])
def test_no_two_kinds_are_stored_alike(attribute):
    assert len({getattr(kind, attribute) for kind in EVENT_KINDS}) == len(EVENT_KINDS)


@pytest.mark.parametrize("kind", EVENT_KINDS, ids=lambda kind: kind.name)
def test_an_event_comes_back_whole_from_the_log_a_window_and_the_archive(kind, tmp_path):
    item, ada = EXAMPLES[kind.name], user_hash("ada")
    batch = unpack(consumed(pack(kind, None, [item], NOW)))
    [event] = Window.decode(Window().merged(batch.events[kind][ada]).encode()).events
    assert getattr(GetUserResponse(**{kind.name: [kind.to_item(event, "ada")]}), kind.name) == [
        item
    ]

    archive, part = Archive(tmp_path), Part(kind.topic, 0, 0, NOW)
    archive.write(part, as_table(kind.topic, batch))
    assert as_batch(kind.topic, archive.read(part)).events == batch.events
    dataset = read_training_set(archive, ErasureCutoffs(archive.removals(), 0), 9)
    assert (dataset.events(kind), dataset.tasks()) == ({ada.hex(): [event]}, [kind.task])
