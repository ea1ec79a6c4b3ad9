import pytest

from tests.support.builders import place
from wherenext.domain.visibility import MIN_USERS_TO_GO_PUBLIC, is_visible, min_visitors
from wherenext.ranking.catalogue import Catalogue


@pytest.mark.parametrize(
    ("fields", "visitors", "to_visitors", "to_strangers"),
    [
        ({"hidden": True, "private": False}, 99, False, False),
        ({"private": True}, 99, True, False),
        ({"private": False}, 0, True, True),
        ({"category": "Home"}, 99, True, False),
        ({}, MIN_USERS_TO_GO_PUBLIC - 1, True, False),
        ({}, MIN_USERS_TO_GO_PUBLIC, True, True),
    ],
)
def test_the_documented_rule_holds_for_one_place_and_in_the_catalogue(
    fields, visitors, to_visitors, to_strangers
):
    one, catalogue = place("p", **fields), Catalogue()
    catalogue.put(one, visitors)
    seen = [
        is_visible(visitors, min_visitors(one), is_hidden=one.hidden, is_own=is_own)
        for is_own in (True, False)
    ]
    assert seen == [catalogue.shown[1], catalogue.public[1]] == [to_visitors, to_strangers]
