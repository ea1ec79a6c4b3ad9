import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherenext.domain import distinct_users
from wherenext.v1.state_pb2 import StoredCrowd


@given(st.integers(0, 10**6), st.sampled_from([0, 4, 5, 256, 257, 5000]))
def test_a_crowd_counts_each_person_once_in_any_order(seed, count):
    chance = random.Random(seed)
    people = chance.sample(range(1, 2**32), count)
    at_once, piecemeal = StoredCrowd(), StoredCrowd()
    distinct_users.update(at_once, people)
    arrivals = chance.sample(people * 2, count * 2)
    for start in range(0, len(arrivals) + 1, 300):
        distinct_users.update(piecemeal, arrivals[start : start + 300])
    assert piecemeal == at_once
    assert distinct_users.size(at_once) == pytest.approx(count, rel=0.25 if count > 256 else 0)
