from collections import Counter, defaultdict

import numpy as np
import pytest

from wherenext.domain import distinct_users
from wherenext.domain.distinct_users import NO_ONE, sample_of_union
from wherenext.ranking.crowd import MOVE_SECONDS, Crowd
from wherenext.v1.state_pb2 import StoredCrowd

START = 1_700_000_000


def moves_from(row, samples):
    here = samples.get(row, NO_ONE)
    left = dict(zip(here.members.tolist(), here.seconds.tolist(), strict=True))
    return Counter(
        other
        for other, sample in samples.items()
        for member, seconds in zip(sample.members.tolist(), sample.seconds.tolist(), strict=True)
        if other != row
        and any(0 < then - t <= MOVE_SECONDS for then in seconds for t in left.get(member, ()))
    )


def test_moves_stay_right_as_people_come_return_and_are_deleted():
    chance, crowd, sketches = np.random.default_rng(0), Crowd(), defaultdict(StoredCrowd)
    most = 0
    for _ in range(400):
        row, member, asked = chance.integers(1, [6, 12, 6]).tolist()
        if chance.random() < 0.15:
            distinct_users.update(sketches[row], {}, [member])
        else:
            distinct_users.update(sketches[row], {member: [START + chance.integers(60) * 3600]})
        crowd.put(row, sample_of_union([sketches[row]]), NO_ONE, NO_ONE)
        moves = dict(zip(*(each.tolist() for each in crowd.went_next(asked)), strict=True))
        assert moves == moves_from(asked, crowd.verified)
        most = max([most, *moves.values()])
    assert most >= 5


def test_readers_learn_which_places_have_changed():
    crowd, sketch = Crowd(), StoredCrowd()
    distinct_users.update(sketch, {7: [START]})
    for row in (1, 2, 3):
        crowd.put(row, NO_ONE, NO_ONE, sample_of_union([sketch]))
    seen = crowd.revision
    crowd.put(1, NO_ONE, NO_ONE, NO_ONE)
    crowd.put(4, NO_ONE, NO_ONE, NO_ONE)
    assert crowd.changed_since(seen) == [1] and sorted(crowd.changed_since(0)) == [1, 2, 3]


@pytest.mark.parametrize("people", [5, 300, 2000])
def test_a_union_of_samples_is_the_sample_of_all_their_events(people):
    chance, whole, parts = np.random.default_rng(0), StoredCrowd(), defaultdict(StoredCrowd)
    members = chance.integers(1, 2**32, people)
    for member in chance.choice(members, 1500).tolist():
        added = {member: [START + chance.integers(9)]}
        distinct_users.update(whole, added)
        distinct_users.update(parts[chance.integers(3)], added)
    joined, expected = sample_of_union(list(parts.values())), sample_of_union([whole])
    for column, wanted in zip(joined, expected, strict=True):
        np.testing.assert_array_equal(column, wanted)
