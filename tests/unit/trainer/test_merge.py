import itertools
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.builders import MADRID, NOW, TOKYO, at, check_in, consumed, place
from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import CHECK_INS, PLACES, Topic
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import Part
from wherenext.storage.archive_tables import as_table
from wherenext.storage.files import Folder
from wherenext.storage.records import pack, unpack
from wherenext.trainer.archiver import merge as merging
from wherenext.trainer.archiver.merge import merge
from wherenext.v1.resources_pb2 import Place

OFFSETS = itertools.count()


def add(archive, kind, items, received=NOW + 999 * clock.DAY):
    part = Part(kind.topic, 0, next(OFFSETS), NOW)
    archive.write(
        part, as_table(kind.topic, unpack(consumed(pack(kind, None, items, received), received)))
    )
    return part


def minutes(archive):
    return sorted((row["time"] - NOW) // clock.MINUTE for row in archive.rows(Topic.EVENTS))


@pytest.fixture
def small_segments(monkeypatch):
    monkeypatch.setattr(merging, "ROWS_PER_SEGMENT", 20)
    monkeypatch.setattr(merging, "_ROWS_AT_ONCE", 30)


def test_daily_reloads_and_hourly_runs_cost_what_is_distinct(url, small_segments):
    archive = Archive(url)
    for day in range(1, 9):
        rows = [place(f"p{n}", update_time=at(day), undated=True) for n in range(30)]
        add(archive, PLACES, rows)
        last = add(archive, CHECK_INS, [check_in("ada", "p", n) for n in range(50 + day)])
        for topic in (Topic.PLACES, Topic.EVENTS):
            merge(archive, topic)
    assert minutes(archive) == list(range(58)) and len(archive.places()) == 2 * 30
    assert len(archive.files(Topic.PLACES)) == 2 and len(archive.files(Topic.EVENTS)) <= 5
    assert archive.offsets(Topic.EVENTS) == {0: last.last_offset}


def test_the_copy_that_was_received_first_is_kept(tmp_path):
    archive = Archive(tmp_path)
    for minute in (1, 0, 2):
        add(archive, CHECK_INS, [check_in("ada", "p", 2)], NOW + minute * clock.MINUTE)
    merge(archive, Topic.EVENTS)
    assert [row["clock_skew"] for row in archive.rows(Topic.EVENTS)] == [2 * clock.MINUTE]


@pytest.mark.parametrize("seed", range(20))
def test_runs_that_are_killed_or_overlap_at_any_step_lose_nothing(seed, tmp_path, small_segments):
    chance, archive, sent = random.Random(seed), Archive(tmp_path), set()

    class Interrupted(Folder):
        def _interrupt(self):
            if chance.random() < 0.15:
                merge(archive, Topic.EVENTS)
            elif chance.random() < 0.1:
                raise InterruptedError

        def write(self, name, data):
            self._interrupt()
            super().write(name, data)

        def delete(self, name):
            self._interrupt()
            super().delete(name)

    for _ in range(6):
        sent.update(new := chance.sample(range(100), 25))
        add(archive, CHECK_INS, [check_in("ada", "p", n) for n in new])
        (other := Archive(tmp_path)).folder = Interrupted(tmp_path)
        with suppress(InterruptedError):
            merge(other, Topic.EVENTS)
        assert set(minutes(archive)) == sent
    for _ in range(2):
        merge(archive, Topic.EVENTS)
    assert minutes(archive) == sorted(sent)


def test_a_reader_misses_no_row_that_a_merge_moves_meanwhile(tmp_path):
    archive = Archive(tmp_path)
    for minute in range(3):
        add(archive, CHECK_INS, [check_in("ada", "p", minute)])
    rows = archive.rows(Topic.EVENTS)
    first = next(rows)
    merge(archive, Topic.EVENTS)
    assert len({row["time"] for row in (first, *rows)}) == 3


UPDATES = st.builds(
    Place,
    place_id=st.just("p"),
    location=st.sampled_from([MADRID, MADRID, TOKYO]),
    hidden=st.sampled_from([None, None, True, False]),
)


@given(st.lists(UPDATES, min_size=1, max_size=12), st.booleans())
@settings(max_examples=40)
def test_merged_updates_give_the_same_place_and_no_earlier_move(tmp_path_factory, updates, undated):
    archive = Archive(tmp_path_factory.mktemp("archive"))
    for minute, update in enumerate(updates):
        update.MergeFrom(Place(update_time=at(minute), undated=undated))
    add(archive, PLACES, updates)
    merge(archive, Topic.PLACES)
    whole, merged = (Dataset("", places=some).catalogue() for some in (updates, archive.places()))
    assert merged.places == whole.places and merged.moved.keys() == whole.moved.keys()
    assert merged.moved.get(1, 0) >= whole.moved.get(1, 0)
