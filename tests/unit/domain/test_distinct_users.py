import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wherenext.domain import distinct_users
from wherenext.v1.state_pb2 import StoredCrowd


@given(st.integers(0, 10**6), st.sampled_from([0, 4, 5, 256, 257, 5000]))
def test_a_crowd_counts_each_person_once_in_any_order(seed, count):
    chance = random.Random(seed)
    people = chance.sample(range(1, 2**32), count)
    at_once, piecemeal = StoredCrowd(), StoredCrowd()
    distinct_users.update(at_once, dict.fromkeys(people, ()))
    arrivals = chance.sample(people * 2, count * 2)
    for start in range(0, len(arrivals) + 1, 300):
        distinct_users.update(piecemeal, dict.fromkeys(arrivals[start : start + 300], ()))
    assert piecemeal == at_once
    assert distinct_users.size(at_once) == pytest.approx(count, rel=0.25 if count > 256 else 0)


@given(st.integers(0, 10**6), st.sampled_from([3, 300]))
@settings(max_examples=10)
def test_a_crowd_keeps_each_persons_first_and_latest_times_in_any_order(seed, count):
    chance = random.Random(seed)
    people = chance.sample(range(1, 2**32), count)
    seconds = {person: chance.sample(range(1, 99), chance.randint(1, 7)) for person in people}
    visits = [(person, second) for person in people for second in seconds[person]]
    halves = StoredCrowd(), StoredCrowd()
    for person, second in chance.sample(visits, len(visits)) + visits[:9]:
        distinct_users.update(chance.choice(halves), {person: [second]})
    sample = distinct_users.sample_of_union(halves)
    assert sample.members.tolist() == sorted(people)[:256]
    for person, kept in zip(sample.members.tolist(), sample.seconds.tolist(), strict=True):
        assert set(kept) - {0} == {min(seconds[person]), *sorted(seconds[person])[-3:]}
