import pytest

from wherenext.common.formats import Format
from wherenext.errors import UnreadableFormat

LETTERS = Format("a word", [lambda word: word + "b", lambda word: word + "c"])


@pytest.mark.parametrize(("version", "stored"), [(1, "a"), (2, "ab"), (3, "abc")])
def test_each_version_goes_through_just_the_later_migrations(version, stored):
    assert (LETTERS.version, LETTERS.upgrade(stored, version)) == (3, "abc")


@pytest.mark.parametrize(("version", "message"), [(4, "a word .* 4.* upgrade"), (0, "damaged")])
def test_a_version_that_cannot_be_read_is_named(version, message):
    with pytest.raises(UnreadableFormat, match=message):
        LETTERS.upgrade("", version)
