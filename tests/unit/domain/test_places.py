from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import MADRID, NOW, TOKYO, at, north_of, place
from wherenext.common import clock
from wherenext.domain.places import (
    apply_deletion,
    apply_update,
    as_updates,
    current,
    moved_time,
    parse_place,
)
from wherenext.v1.resources_pb2 import Place

LATER = NOW + clock.DAY


def merged(steps):
    """Each step is an update, or the minute of a deletion."""
    stored = parse_place(None)
    for step in steps:
        if isinstance(step, Place):
            apply_update(stored, step, LATER)
        else:
            apply_deletion(stored, clock.micros(at(step)))
    return stored


def update(minutes, **fields):
    return Place(place_id="p", update_time=at(minutes), **fields)


def row(minutes, **fields):
    return update(minutes, undated=True, **fields)


def test_an_update_changes_only_the_fields_that_it_gives_in_any_order():
    updates = [
        update(1, name="Ada's", category="Home", location=MADRID, private=True, hidden=True),
        update(2, hidden=False),
        update(3, location=TOKYO),
        update(4, clear_fields=["name"]),
    ]
    expected = place("p", TOKYO, name="", category="Home", private=True, hidden=False)
    assert all(current(merged(order)) == expected for order in permutations(updates))


def test_an_update_dated_ahead_does_not_outlast_the_next_one():
    stored = parse_place(None)
    apply_update(stored, update(1, location=MADRID, hidden=False), received=NOW)
    apply_update(stored, Place(place_id="p", hidden=True), received=NOW + clock.SECOND)
    assert current(stored).hidden


@pytest.mark.parametrize(
    ("steps", "field", "expected"),
    [
        ([update(2, private=True), row(3, private=False)], "private", True),
        ([update(2, hidden=True), row(3, hidden=False)], "hidden", True),
        ([update(2, private=False), row(3, private=True)], "private", True),
        ([row(1, hidden=True), row(3, hidden=False)], "hidden", False),
        ([row(1, hidden=True), update(2, hidden=False), row(3, hidden=True)], "hidden", False),
        (
            [row(1, category="Bar"), update(2, category="Home"), row(3, category="Bar")],
            "category",
            "Home",
        ),
        ([row(1, name="A"), update(2, name="B"), row(3, name="C")], "name", "C"),
    ],
)
def test_a_files_undated_row_undoes_nothing_unless_it_was_edited(steps, field, expected):
    for order in permutations(steps):
        assert getattr(current(merged(order * 2)), field) == expected


@pytest.mark.parametrize(
    ("kilometres", "minute"),
    [([0, 0.15, 0], None), ([0, 5, 5.1], 2), ([0, 0.15, 0.3], 3), ([0, 5, 0, 0], 3)],
)
@pytest.mark.parametrize("make", [update, row])
def test_a_move_is_over_200_metres_at_once_or_in_steps(kilometres, minute, make):
    steps = [make(n, location=north_of(MADRID, km)) for n, km in enumerate(kilometres, 1)]
    expected = clock.micros(at(minute)) if minute else 0
    assert moved_time(merged(steps)) == moved_time(merged(steps * 2)) == expected


@given(st.lists(st.sampled_from([MADRID, TOKYO]), min_size=1, max_size=6), st.randoms())
def test_updates_out_of_order_never_date_a_move_too_early(locations, chance):
    steps = [update(n, location=location) for n, location in enumerate(locations, 1)]
    shuffled = chance.sample(steps * 2, 2 * len(steps))
    assert moved_time(merged(shuffled)) >= moved_time(merged(steps))
    assert bool(moved_time(merged(shuffled))) == (MADRID in locations and TOKYO in locations)


def test_a_deletion_leaves_nothing_but_later_dated_updates():
    steps = [
        update(1, name="Ada's", location=MADRID),
        2,
        row(3, name="Ada's"),
        update(4, category="Bar"),
    ]
    for order in permutations(steps):
        stored = merged(order)
        assert current(stored) == Place(place_id="p", category="Bar")
        assert b"Ada" not in stored.SerializeToString() and not stored.HasField("anchor")


UPDATES = st.builds(
    Place,
    place_id=st.just("p"),
    name=st.sampled_from(["", "a", "b"]),
    location=st.sampled_from([MADRID, TOKYO]),
    private=st.none() | st.booleans(),
    hidden=st.none() | st.booleans(),
    update_time=st.integers(1, 3).map(at),
)


@given(st.lists(UPDATES | st.integers(1, 2), max_size=6), st.randoms())
def test_a_place_depends_only_on_the_set_of_its_updates(steps, chance):
    stored = merged(steps)
    assert current(merged(chance.sample(steps * 2, len(steps) * 2))) == current(stored)
    again = parse_place(None)
    for each, time in as_updates(stored):
        apply_update(again, each, time)
    assert current(again) == current(stored)
