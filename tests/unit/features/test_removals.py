"""Deletions and merges, in any order of arrival, against a plain account of what each should do."""

import random
from contextlib import aclosing

import pytest

from tests.support.builders import NOW, check_in, consumed, interaction, place, query
from wherenext.common import clock
from wherenext.domain import kinds
from wherenext.domain.event_deletions import by_id, by_subject
from wherenext.domain.keys import PHRASE_PREFIX, PLACE_PREFIX
from wherenext.domain.window import Window, user_hash
from wherenext.features.processor import EventProcessor
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import Part
from wherenext.storage.archive_tables import as_batch, as_table
from wherenext.storage.records import pack, unpack
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.follow_up import FollowUp
from wherenext.v1.records_pb2 import Deletion, EventDeletion, UserMerge

USERS, PLACES = ["a", "b", "c"], 90
END = NOW + 999 * clock.MINUTE


class Story:
    """Random steps. `left` has each user's events as (kind, item, whether it is unverified)."""

    def __init__(self, seed, steps):
        self.chance, self.left, self.records = random.Random(seed), {u: [] for u in USERS}, []
        self.cut_at, self.whole = dict.fromkeys(USERS, 0), {user: [] for user in USERS}
        for minute in range(1, steps):
            self.minute, self.now = minute, NOW + minute * clock.MINUTE
            step = self.chance.choices(
                [self.act, self.delete_events, self.merge, self.delete], [steps, steps / 25, 2, 0.5]
            )[0]
            step(self.chance.choice(USERS))

    def log(self, kind, item, is_unverified=False):
        self.records += consumed(pack(kind, None, [item], self.now, is_unverified), self.now)

    def act(self, user):
        chance, is_unverified = self.chance, self.chance.random() < 0.2
        name = f"p{int(chance.random() ** 2 * PLACES)}"
        fields = {"minutes": self.minute, "event_id": f"e{self.minute}" * chance.randrange(2)}
        how = chance.choice(["view", "save", "dismiss"])
        kind, item = chance.choice(
            [(kinds.CHECK_INS, check_in(user, name, **fields))] * 5
            + [
                (kinds.QUERIES, query(user, chance.choice([name, name.upper()]), **fields)),
                (kinds.INTERACTIONS, interaction(user, how, name, **fields)),
            ]
        )
        self.left[user].append((kind, item, is_unverified))
        self.log(kind, item, is_unverified)

    def delete_events(self, user):
        if not self.left[user]:
            return
        kind, item, _ = self.chance.choice(self.left[user])
        event, is_whole = kind.to_event(item, END), self.chance.random() < 0.4
        if is_whole:
            selector = by_subject(kind.subject, event.subject)
        elif item.event_id:
            selector = by_id(item.event_id)
        else:
            selector = by_subject(kind.subject, event.subject, event.time)
        self.left[user] = [each for each in self.left[user] if each[1] is not item]
        if is_whole:
            self.whole[user].append((kind, event.subject.lower(), self.now))
            self.drop_whole_subjects(user)
        self.log(
            kinds.EVENT_DELETIONS,
            EventDeletion(user_hash=user_hash(user), kind=kind.code, selectors=[selector]),
        )

    def drop_whole_subjects(self, user):
        def is_dropped(kind, item, _):
            time, subject, *_ = kind.to_event(item, END)
            return any(
                (k, s) == (kind, subject.lower()) and time < t for k, s, t in self.whole[user]
            )

        self.left[user] = [each for each in self.left[user] if not is_dropped(*each)]

    def merge(self, user):
        if heirs := [u for u in USERS if u > user and not self.cut_at[u]]:
            heir = self.chance.choice(heirs)
            self.log(
                kinds.USER_MERGES,
                UserMerge(
                    user_hash=user_hash(user),
                    into_hash=user_hash(heir),
                    since_micros=self.cut_at[user],
                ),
            )
            self.left[heir] += self.left[user]
            self.whole[heir] += self.whole[user]
            self.drop_whole_subjects(heir)
            self.left[user], self.whole[user], self.cut_at[user] = [], [], self.now

    def delete(self, user):
        self.log(kinds.DELETIONS, Deletion(user_hash=user_hash(user)))
        self.left[user], self.whole[user], self.cut_at[user] = [], [], self.now

    def without_removals(self):
        """The records of a story in which only what is left ever happened."""
        records = []
        for user, events in self.left.items():
            for kind, item, is_unverified in events:
                item.user_id = user
                records += consumed(pack(kind, None, [item], END, is_unverified), END)
        return records


async def state_after(path, *batches):
    async with aclosing(SqliteStore(path)) as store:
        processor = EventProcessor(store, None, list)
        places = [place(f"p{number}") for number in range(PLACES)]
        await processor.write(unpack(consumed(pack(kinds.PLACES, None, places, NOW))))
        for batch in batches:
            await processor.write(batch)
        prefixes = PLACE_PREFIX, PHRASE_PREFIX
        counts = {k: v for p in prefixes async for page in store.scan(p) for k, v in page}
        keys = [kind.window_key(user_hash(user)) for kind in kinds.EVENT_KINDS for user in USERS]
        return counts, list(map(Window.decode, await store.read(keys)))


def in_batches(records, chance):
    """Shuffled, some twice. Each merge and user deletion has been applied before the next."""
    arrivals = chance.sample(records, len(records)) + chance.sample(records, len(records) // 9)
    cuts = iter([each for each in records if each.topic == kinds.Topic.DELETIONS] * 2)
    arrivals = [next(cuts) if each.topic == kinds.Topic.DELETIONS else each for each in arrivals]
    return [unpack(arrivals[start : start + 25]) for start in range(0, len(arrivals), 25)]


@pytest.mark.parametrize("seed", range(8))
async def test_short_histories_end_as_if_only_what_is_left_had_happened(tmp_path, seed):
    story = Story(seed, 90)
    counts, windows = await state_after(tmp_path / "a", *in_batches(story.records, story.chance))
    wanted_counts, wanted = await state_after(tmp_path / "b", unpack(story.without_removals()))
    assert [each.events for each in windows] == [each.events for each in wanted]
    assert counts == wanted_counts


@pytest.mark.parametrize("seed", [0, 22, 37, 52])
async def test_long_histories_do_so_once_the_trainer_has_followed_up(tmp_path, seed):
    story, archive = Story(seed, 900), Archive(tmp_path / "archive")
    for topic in (kinds.Topic.EVENTS, kinds.Topic.DELETIONS):
        archive.write(Part(topic, 0, 0, END), as_table(topic, unpack(story.records)))
    cutoffs = ErasureCutoffs(archive.removals(), 0)
    erasures = list(FollowUp(archive, cutoffs).erasures())
    follow_up = unpack(consumed(pack(kinds.ERASURES, None, erasures, END), END))
    batches = in_batches(story.records, story.chance)
    counts, windows = await state_after(tmp_path / "a", *batches, follow_up)

    plain = unpack(story.without_removals())
    wanted_counts, wanted = await state_after(tmp_path / "b", plain)
    assert counts == wanted_counts
    for window, whole in zip(windows, wanted, strict=True):
        assert window.subjects() | window.older == whole.subjects() | whole.older
        assert window.events[:60] == whole.events[:60]
    [(_, table)] = archive.tables(kinds.Topic.EVENTS)
    archived = as_batch(kinds.Topic.EVENTS, cutoffs.applied(table))
    for kind in kinds.EVENT_KINDS:
        for user in map(user_hash, USERS):
            assert sorted(archived.events[kind][user]) == sorted(plain.events[kind][user])
