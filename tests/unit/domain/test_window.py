import random
from contextlib import suppress
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import LATER_WINDOW, MADRID, NOW, TOKYO, query
from wherenext.domain.cutoff import Cutoff
from wherenext.domain.events import Event
from wherenext.domain.subjects import PHRASE
from wherenext.domain.window import OLDER, REMEMBERED, WINDOW_SIZE, Window
from wherenext.errors import Damaged, UnreadableFormat
from wherenext.v1.resources_pb2 import Location, Route


def fold(steps):
    """Through the stored form at every step, as the feature service does."""
    stored = None
    for events, deletion in steps:
        stored = Window.decode(stored).merged(events, Cutoff(deletion)).encode()
    return stored


@given(st.integers(0, 10**6), st.integers(1, 400), st.sampled_from([3, 80, 300]), st.booleans())
def test_a_window_depends_only_on_the_set_of_events(seed, count, places, deleted):
    chance = random.Random(seed)
    events = [
        Event(chance.randint(1, 300), f"p{chance.randrange(places)}", chance.choice(["", f"e{n}"]))
        for n in range(count)
    ]
    events = [e.as_unverified() if e.time * seed % 3 == 1 else e for e in events]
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


def test_unverified_events_cannot_push_a_verified_place_out():
    flood = [Event(n, f"p{n}").as_unverified() for n in range(2, 500)]
    window = Window.decode(fold([([Event(1, "home")], 0), *(([event], 0) for event in flood)]))
    assert window.remembered == {"home": 1}


def test_an_event_sent_with_a_token_and_by_the_backend_counts_once_as_verified():
    event = Event(1, "cafe")
    for copies in permutations([event, event.as_unverified()]):
        assert Window.decode(fold([([copy], 0) for copy in copies])).events == [event]


def test_a_fast_clocks_retry_does_not_undo_a_deletion_in_any_order():
    sent, later = Event(time=120, subject="a", clock_skew=30), Event(121, "b", clock_skew=15)
    retries = [sent._replace(clock_skew=10), sent._replace(clock_skew=0)]
    for steps in permutations([([], 100), *(([event], 0) for event in (sent, later, *retries))]):
        assert Window.decode(fold(steps)).events == [later]


def test_a_window_that_is_cut_short_is_damaged_or_empty():
    events = [Event.of_query(query("ada", f"q{n}", n), NOW + 10**9) for n in range(3)]
    value, opened = fold([(events, 0)]), []
    for length in range(len(value)):
        with suppress(Damaged):
            opened.append(len(Window.decode(value[:length]).events))
    assert opened == [0, 3]  # only its version; and all but the queries' locations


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
        Window.decode(LATER_WINDOW)


def test_a_window_knows_its_last_2000_places_and_no_more_than_so_many():
    visits = [Event(time, f"p{time}") for time in range(1, 3000)]
    flood = [Event(time, f"x{time}").as_unverified() for time in range(3000, 9000)]
    window = Window.decode(Window().merged(visits).merged(flood).encode())
    known = window.subjects() | window.older
    assert known.keys() >= {visit.subject for visit in visits[-2000:]}
    assert len(window.older) == 2 * OLDER
    assert not Window().merged(visits, about=PHRASE).older
