from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import MADRID, NOW, TOKYO, at, place
from wherenext.domain.places import apply_update, parse_place
from wherenext.v1.resources_pb2 import Place


def test_the_newest_update_wins_and_an_omitted_flag_stays_in_any_order():
    updates = [
        place("p", name="Old", private=True, hidden=True, update_time=at(1)),
        Place(place_id="p", hidden=False, update_time=at(2)),
        place("p", TOKYO, name="New", update_time=at(3)),
    ]
    for order in permutations(updates):
        stored = parse_place(None)
        for update in order:
            apply_update(stored, update, received=NOW)
        assert stored.place == place("p", TOKYO, name="New", private=True, hidden=False)


UPDATES = st.builds(
    Place,
    place_id=st.just("p"),
    name=st.sampled_from(["", "a", "b"]),
    location=st.sampled_from([MADRID, TOKYO]),
    private=st.none() | st.booleans(),
    hidden=st.none() | st.booleans(),
    update_time=st.integers(1, 3).map(at),
)


@given(st.lists(UPDATES, max_size=6), st.randoms())
def test_a_place_depends_only_on_the_set_of_its_updates(updates, chance):
    in_order, shuffled = parse_place(None), parse_place(None)
    for update in updates:
        apply_update(in_order, update, NOW)
    for update in chance.sample(updates * 2, len(updates) * 2):
        apply_update(shuffled, update, NOW)
    assert shuffled == in_order
