"""Training and the promotion check see what serving sees."""

from tests.support.builders import ENOUGH, NOW, TOKYO, at, place
from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain.events import Event
from wherenext.models.data.timeline import Split
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.models.suggest.timeline import QueryTimeline
from wherenext.ranking.vocabulary import Vocabulary

ALL_TRAINING = Split(shares=(1, 1))


def event(subject, minutes, is_verified=True):
    made = Event(NOW + minutes * clock.MINUTE, subject)
    return made if is_verified else made.as_unverified()


def test_only_check_ins_that_serving_would_use_are_learnt():
    places = [
        *(place(name, update_time=at(-9)) for name in ("bar", "flat", "moved", "gone")),
        place("cafe", private=False, update_time=at(-9)),
        place("moved", TOKYO, update_time=at(50)),
    ]
    ada = [
        *(event(name, n, False) for n, name in enumerate(["cafe", "flat", "bar"])),
        *(event(name, n) for n, name in enumerate(["flat", "moved", "gone"], 3)),
        *(event(name, n, False) for n, name in enumerate(["flat", "moved", "bar"], 60)),
    ]
    crowd = {f"u{n}": [event("bar", 10), event("flat", 11, False)] for n in range(ENOUGH)}
    dataset = Dataset("", {"ada": ada, **crowd}, places=places, place_deletions={"gone": NOW})
    timeline = CheckInTimeline(dataset, ALL_TRAINING, Vocabulary({}))
    catalogue, rows = timeline.catalogue, timeline.rows[timeline.users == 0]
    assert [catalogue.places[row].place_id for row in rows] == ["cafe", "flat", "flat", "bar"]
    assert {name for name, row in catalogue.rows.items() if catalogue.public[row]} == {
        "bar",
        "cafe",
    }
    bar = catalogue.rows["bar"]
    assert (catalogue.visitor_count[bar], catalogue.verified_count[bar]) == (ENOUGH + 1, ENOUGH)


def test_visits_to_a_duplicate_are_learnt_as_its_survivors():
    places = [
        place("bar", update_time=at(-9)),
        place("copy", merged_into="bar", update_time=at(-9)),
    ]
    visits = {f"u{n}": [event("copy", 0), event("bar", 1)] for n in range(ENOUGH - 1)}
    visits["late"] = [event("copy", 2)]
    timeline = CheckInTimeline(Dataset("", visits, places=places), ALL_TRAINING, Vocabulary({}))
    catalogue, bar = timeline.catalogue, timeline.catalogue.rows["bar"]
    assert timeline.rows.tolist() == [bar] * (2 * ENOUGH - 1)
    assert catalogue.verified_count[bar] == ENOUGH and catalogue.public.nonzero()[0] == [bar]
    assert timeline.vocabulary.names["places"] == ["bar"]


def test_unverified_and_banned_queries_enter_no_vocabulary():
    events = [event("tapas", 0), event("planted", 1, False), event("rude", 2)]
    dataset = Dataset("", queries={f"u{n}": events for n in range(ENOUGH)}, banned=["rude"])
    timeline = QueryTimeline(dataset, ALL_TRAINING, Vocabulary({}))
    assert timeline.vocabulary.names["phrases"] == ["tapas"]
