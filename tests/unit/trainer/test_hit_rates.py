"""From records in the archive to the report, the gauges and the table."""

import pytest
from typer.testing import CliRunner

from tests.support.builders import NOW, at, check_in, consumed, interaction, place, query
from wherenext.cli.main import app
from wherenext.common import clock
from wherenext.domain import event_deletions, kinds
from wherenext.domain.window import user_hash
from wherenext.registry.deployment import RELATED, Trial, is_on_trial
from wherenext.registry.job_reports import JobMetrics
from wherenext.registry.model_store import HIT_RATES, ModelStore
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import Part
from wherenext.storage.archive_tables import SCHEMAS, as_table
from wherenext.storage.records import pack, unpack
from wherenext.trainer.archiver.hit_rates import MAX_SURFACES, OTHER_SURFACES, hit_rates
from wherenext.v1.records_pb2 import Deletion, EventDeletion, ServedList, UserMerge
from wherenext.v1.resources_pb2 import CheckIn, Interaction, Place, Query

LATER = NOW + 3 * clock.DAY
KINDS = {
    CheckIn: kinds.CHECK_INS,
    Query: kinds.QUERIES,
    Interaction: kinds.INTERACTIONS,
    Place: kinds.PLACES,
    ServedList: kinds.SERVED,
    Deletion: kinds.DELETIONS,
    EventDeletion: kinds.EVENT_DELETIONS,
    UserMerge: kinds.USER_MERGES,
}


def served(items, minutes=0, surface="home", user="ada", version="v1", **fields):
    fields = {"list_id": f"{surface}-{minutes}-{items}", "serve_time": at(minutes)} | fields
    return ServedList(
        user_hash=user_hash(user), items=items.split(), surface=surface, version=version, **fields
    )


@pytest.fixture
def report(tmp_path):
    def report(*items, trials=None):
        records = []
        for item in items:
            is_removal = isinstance(item, Deletion | UserMerge)
            user, received = (
                getattr(item, "user_id", None),
                NOW + clock.HOUR if is_removal else LATER,
            )
            records += pack(KINDS[type(item)], user, [item], received)
        batch, archive = unpack(consumed(records, LATER)), Archive(tmp_path / "archive")
        assert not batch.dead_letters
        for topic in SCHEMAS:
            archive.write(Part(topic, 0, 0, LATER), as_table(topic, batch))
        return hit_rates(archive, trials or {}, LATER)

    return report


def counts(rates):
    return {r.get("surface", "all"): (r["hits"], r["followed"], r["served"]) for r in rates}


def test_a_feed_hits_if_any_row_does_and_each_row_has_its_own_rate(report):
    def feeds(*surfaces):
        for user in "abcdefgh":
            yield from (
                served("usual", 0, surfaces[0], user),
                served("new", 0.01, surfaces[1], user),
            )
            yield check_in(user, "usual", 30)

    named = report(*feeds("your usual", "new for you"))
    assert counts(named["rates"]) == {"all": (8, 8, 8)}
    assert counts(named["surfaces"]) == {"your usual": (8, 8, 8), "new for you": (0, 8, 8)}
    assert counts(report(*feeds("", ""))["surfaces"]) == {"": (8, 8, 8)}


def view(place_id, minutes, kind="view", **fields):
    return interaction("ada", kind, place_id, minutes, **fields)


UNDO = EventDeletion(user_hash=user_hash("ada"), kind=2, selectors=[event_deletions.by_id("e")])
LOGIN = UserMerge(user_hash=user_hash("guest"), into_hash=user_hash("ada"))
MERGED = [place("a"), place("copy", merged_into="a"), place("older", merged_into="copy")]
PAGES = [served("a", list_id="L"), served("b", 1, list_id="L")]
CASES = {
    "a refresh replaces": ([served("a"), served("b", 1), view("a", 2)], (0, 1, 2)),
    "a hit before a refresh stays": ([served("a"), view("a", 1), served("b", 2)], (1, 1, 2)),
    "an id finds a replaced list": (
        [served("a", list_id="L"), served("a", 1), view("a", 2, list_id="L")],
        (1, 2, 2),
    ),
    "an id outweighs a slow clock": (
        [served("a", list_id="L"), view("a", -5, list_id="L")],
        (1, 1, 1),
    ),
    "another list's id": ([served("a"), view("a", 1, list_id="elsewhere")], (0, 1, 1)),
    "an id of a list without the place": ([*PAGES, view("c", 2, list_id="L")], (0, 1, 1)),
    "the first page stands": ([*PAGES, view("a", 2)], (1, 1, 1)),
    "the second page": ([*PAGES, view("b", 2)], (1, 1, 1)),
    "a page that came after the event": ([*PAGES, view("b", 0.5)], (0, 1, 1)),
    "a view leaves it standing": ([served("a"), view("b", 1), check_in("ada", "a", 2)], (1, 1, 1)),
    "a check-in ends it": ([served("a"), check_in("ada", "b", 1), view("a", 2)], (0, 1, 1)),
    "a query does not": ([served("a"), query("ada", "a", 1)], (0, 0, 1)),
    "many hits count once": ([served("a b"), view("a", 1), view("b", 2, "save")], (1, 1, 1)),
    "a dismissal": (
        [*PAGES, view("a", 2, "dismiss"), view("a", 3, "dismiss", list_id="L")],
        (0, 1, 1),
    ),
    "at the same time": ([served("a"), view("a", 0)], (0, 0, 1)),
    "after a day": ([served("a"), view("a", 24 * 60 + 1)], (0, 0, 1)),
    "a deleted event": ([served("a"), view("a", 1, "save", event_id="e"), UNDO], (0, 0, 1)),
    "a visit to a duplicate": ([*MERGED, served("a"), check_in("ada", "older", 1)], (1, 1, 1)),
    "a listed duplicate": ([*MERGED, served("copy"), view("a", 1)], (1, 1, 1)),
    "a login": ([served("a", user="guest"), LOGIN, check_in("ada", "a", 90)], (1, 1, 1)),
    "a deleted user": (
        [served("a"), served("a", user="bo"), Deletion(user_hash=user_hash("bo"))],
        (0, 0, 1),
    ),
    "no ids": ([served("a", list_id=""), served("b", 1, list_id=""), view("a", 2)], (0, 1, 2)),
    "keystrokes": (
        [
            served("tea", 0, "", is_query=True),
            served("x", 0.01, "", is_query=True),
            query("ada", "Tea", 1),
        ],
        (0, 1, 1),
    ),
    "a suggestion's place": (
        [served("tea", is_query=True, list_id="S"), view("a", 1, list_id="S")],
        (1, 1, 1),
    ),
}


@pytest.mark.parametrize(("items", "expected"), CASES.values(), ids=CASES)
def test_hits_followed_and_served(report, items, expected):
    assert counts(report(*items)["rates"]) == {"all": expected}


def test_one_callers_many_surfaces_share_a_name_and_stay_text(report, tmp_path):
    odd = '[red]"\x1b[2J\n'
    flood = [served("a", n, f"a{n}") for n in range(100)]
    found = report(*flood, *(served("a", 0, odd, user) for user in ("bo", "cy")))
    by_surface = counts(found["surfaces"])
    assert len(by_surface) == MAX_SURFACES + 1 and by_surface[odd] == (0, 0, 2)
    assert by_surface[OTHER_SURFACES] == (0, 0, 101 - MAX_SURFACES)

    (store := ModelStore(tmp_path / "models")).write_report(HIT_RATES, found)
    gauges = {each.name: each.samples for each in JobMetrics(store).collect()}
    assert len(gauges["wherenext_surface_lists_served"]) == MAX_SURFACES + 1
    shown = CliRunner().invoke(app, ["models", f"--home={tmp_path}"]).stdout
    assert '[red]" [2J' in shown and "\x1b" not in shown


def test_a_lift_is_of_the_trials_own_days_and_no_one_user_decides_it(report):
    users = {f"u{n}": is_on_trial(user_hash(f"u{n}"), 0.5) for n in range(40)}
    items = []
    for user, is_tried in users.items():
        items += served("a", -60, user=user), check_in(user, "a", -50)  # before the trial
        items += (served("b", 5, "page", user, RELATED),)
        items += (served("a", 10, user=user, version="v2" if is_tried else "v1"),)
        items += (check_in(user, "a" if is_tried else "b", 20),)
    busy = next(user for user, is_tried in users.items() if not is_tried)
    for minutes in range(100, 298):
        items += served("a", minutes, user=busy), check_in(busy, "a", minutes + 0.5)
    [trial] = report(*items, trials={"recommend": Trial("v2", 0.5, NOW)})["trials"]

    assert [(each["surface"], each["of"]) for each in trial["lifts"]] == [
        (surface, base) for surface in (None, "home") for base in ("followed", "served")
    ]
    overall, tried = trial["lifts"][0], sum(users.values())
    assert overall["trial"] == {"users": tried, "rate": 1}
    assert overall["live"] == {"users": 40 - tried, "rate": pytest.approx(198 / 199 / (40 - tried))}
    assert 0.5 < overall["low"] < overall["lift"] < overall["high"] <= 1

    [unserved] = report(*items, trials={"recommend": Trial("refused", 0.5, NOW)})["trials"]
    assert unserved["lifts"] == []
