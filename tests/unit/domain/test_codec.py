import pytest

from wherenext.domain.codec import STATE_FORMATS, new_stored, parse_stored
from wherenext.v1 import state_pb2


def test_every_stored_message_with_a_version_has_a_format():
    versioned = {
        name
        for name, message in state_pb2.DESCRIPTOR.message_types_by_name.items()
        if "format_version" in message.fields_by_name
    }
    assert versioned == {message_type.__name__ for message_type in STATE_FORMATS}


@pytest.mark.parametrize("changed", STATE_FORMATS, ids=lambda message_type: message_type.__name__)
def test_one_message_can_change_its_version_alone(changed, monkeypatch):
    before = {each: new_stored(each) for each in STATE_FORMATS}
    migrated, stored_format = [], STATE_FORMATS[changed]
    migrations = [*stored_format.migrations, lambda old: migrated.append(type(old)) or old]
    monkeypatch.setattr(stored_format, "migrations", migrations)
    for each, old in before.items():
        new = parse_stored(each, old.SerializeToString())
        assert new.format_version == old.format_version + (each is changed)
        assert parse_stored(each, new.SerializeToString()) == new == new_stored(each)
    assert migrated == [changed]
