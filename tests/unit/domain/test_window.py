import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import MADRID, NOW, TOKYO, query
from wherenext.domain.window import REMEMBERED, WINDOW_SIZE, Event, Window
from wherenext.errors import UnreadableFormat
from wherenext.v1.resources_pb2 import Location, Route
from wherenext.v1.state_pb2 import StoredWindow


def fold(steps):
    """Through the stored form at every step, as the feature service does."""
    stored = None
    for events, deletion in steps:
        stored = Window.decode(stored).merged(events, deletion).encode()
    return stored


@given(st.integers(0, 10**6), st.integers(1, 400), st.sampled_from([3, 80, 300]), st.booleans())
def test_a_window_depends_only_on_the_set_of_events(seed, count, places, deleted):
    chance = random.Random(seed)
    events = [
        Event(chance.randint(1, 300), f"p{chance.randrange(places)}", chance.choice(["", f"e{n}"]))
        for n in range(count)
    ]
    deletion = chance.randint(1, 200) * deleted
    arrivals = events + chance.choices(events, k=count)
    chance.shuffle(arrivals)
    steps = [(arrivals[start : start + 7], 0) for start in range(0, len(arrivals), 7)]
    steps.insert(chance.randrange(len(steps) + 1), ([], deletion))

    assert fold(steps) == fold([(events, deletion)])
    newest = sorted({event for event in events if event.time > deletion}, reverse=True)
    assert Window.decode(fold(steps)).events == newest[:WINDOW_SIZE]


def test_of_two_events_with_one_id_the_later_stands_in_either_order():
    first, retry = Event(1, "cafe", "id"), Event(2, "bar", "id")
    for one, other in ((first, retry), (retry, first)):
        assert Window.decode(fold([([one], 0), ([other], 0)])).events == [retry]


def test_places_that_left_the_window_are_remembered_up_to_a_bound():
    events = [Event(n, f"old{n}") for n in range(1, 200)] + [
        Event(n, "desk") for n in range(200, 300)
    ]
    window = Window.decode(fold([(events, 0)]))
    assert list(window.subjects()) == ["desk", *(f"old{199 - n}" for n in range(REMEMBERED - 1))]


def test_a_deletion_drops_an_event_received_before_it_but_dated_after():
    early, later = Event(time=110, subject="a", clock_skew=20), Event(time=110, subject="b")
    assert Window.decode(fold([([early, later], 0), ([], 100)])).events == [later]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {
            "event_id": "7",
            "location": MADRID,
            "route": Route(destination=TOKYO, travel_mode="transit"),
        },
        {"location": Location(latitude=0, longitude=0), "route": Route(travel_mode="walking")},
    ],
)
def test_a_query_comes_back_whole(fields):
    sent = query("ada", "パン屋", **fields)
    [event] = Window.decode(fold([([Event.of_query(sent, NOW)], 0)])).events
    assert event.as_query("ada") == sent


def test_a_full_window_of_foursquare_ids_fits_in_four_kilobytes():
    assert len(fold([([Event(NOW + n, f"{n % 80:024x}") for n in range(500)], 0)])) < 4000


def test_a_window_from_a_later_release_is_refused():
    with pytest.raises(UnreadableFormat, match="upgrade"):
        Window.decode(StoredWindow(format_version=2).SerializeToString())
