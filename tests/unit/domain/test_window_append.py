import random

from hypothesis import given, settings
from hypothesis import strategies as st

from wherenext.domain.cutoff import Cutoff
from wherenext.domain.events import Event
from wherenext.domain.subjects import PLACE
from wherenext.domain.window import Window, parse_window
from wherenext.domain.window_append import append_event, can_append


@given(st.integers(0, 10**6), st.sampled_from([3, 80, 300]), st.sampled_from([0, 0.01, 1]))
@settings(max_examples=30)
def test_growing_a_stored_window_gives_the_bytes_that_merging_would(seed, places, rarity):
    chance, grown = random.Random(seed), 0
    detail = chance.choice([b"", bytes(33)])
    value = Window(cutoff=Cutoff(chance.choice([0, 5]))).encode()
    for time in range(1, 300):
        event_id = f"e{chance.randrange(999)}" if chance.random() < rarity else ""
        late, lead = chance.choice([0] * 9 + [1, time - 1]), int(chance.random() < rarity)
        event = Event(
            time - late or 1, f"p{chance.randrange(places)}", event_id, detail, lead, event_id
        )
        event = event.as_unverified() if chance.random() < seed % 3 / 3 else event
        before, stored = Window.decode(value), parse_window(value)
        merged = before.merged([event]).encode()
        if can_append(stored, value, [event], PLACE):
            assert append_event(stored, event, PLACE) == (event.subject not in before.subjects())
            assert stored.SerializeToString() == merged
            grown += 1
        value = merged
    assert grown > 150
