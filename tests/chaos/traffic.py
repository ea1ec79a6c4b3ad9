"""Constant events and requests, and an account of what was acknowledged and answered."""

import asyncio
import itertools
import random
from collections import Counter, defaultdict
from contextlib import asynccontextmanager

from tests.support.builders import MADRID, NOW, ids, north_of, place
from wherenext.common import clock
from wherenext.domain.interactions import INTERACTION_KINDS
from wherenext.errors import WherenextError
from wherenext.process.lifecycle import when_available
from wherenext.transport.api import METHODS
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1 import events_pb2 as events
from wherenext.v1.recommender_pb2 import RecommendRequest, Source, SuggestRequest
from wherenext.v1.resources_pb2 import CheckIn, Interaction, Place, Query

PUBLIC = [place(f"p{n}", north_of(MADRID, n / 50), private=False) for n in range(200)]
WITHHELD = [place("secret-home", private=True), place("secret-shut", hidden=True)]
DOOMED = [place(f"doomed-{n}", category="doomed", private=False) for n in range(40)]
_EVENTS_PER_CALL, _EVENTS_PER_USER = 50, 80
_LISTS = {CheckIn: "check_ins", Query: "queries", Interaction: "interactions"}


class Traffic:
    def __init__(self, channel, seed, count):
        self.calls = {name: remote_handler(channel, name) for name in METHODS}
        self.chance, self.users = random.Random(seed), count // _EVENTS_PER_USER
        self.count, self.in_flight, self._start = count, 0, NOW
        self.unsent = self._arrivals(count)
        self.acknowledged = defaultdict(dict)  # by user and list: each event, by its bytes
        self.deleted, self.merged_into = set(), {}
        self.erased_places = defaultdict(set)  # by user
        self.spared = [each.place_id for each in DOOMED]  # not hidden or deleted yet
        self.outcomes = Counter()  # since it was last cleared
        self._may_ask, self._asking = asyncio.Event(), 0
        self._may_ask.set()
        self._may_publish, self._is_ending = True, False
        self.pause = 0.2  # between calls to Publish

    def _arrivals(self, count):
        """Most users stay under 100, so that any lost event shows. A fifth come late or twice."""
        chance, made = self.chance, []
        for number in range(count):
            user = f"u{int(chance.random() ** 1.3 * self.users)}"
            fields = {
                "user_id": user,
                "event_time": clock.timestamp(self._start + number * clock.SECOND),
            }
            fields["event_id"] = f"e{self._start}-{number}" if chance.random() < 0.5 else ""
            if chance.random() < 0.2:
                event = Query(text=f"query {chance.randrange(300)}", **fields)
            else:
                fields["place_id"] = chance.choice(PUBLIC + WITHHELD).place_id
                kind = chance.random() < 0.2 and chance.choice(INTERACTION_KINDS)
                event = Interaction(kind=kind, **fields) if kind else CheckIn(**fields)
            made.append((number + chance.expovariate(10 / count) * (chance.random() < 0.1), event))
            if chance.random() < 0.1:
                made.append((number + chance.expovariate(10 / count), event))
        return [event for _, event in sorted(made, key=lambda pair: -pair[0])]

    def spread_over(self, seconds, callers):
        self.pause = seconds * callers * _EVENTS_PER_CALL / self.count

    def begin_again(self):
        """Later events of the same users, with no account kept of the earlier ones."""
        self.acknowledged.clear()
        self._make_more(self.count)

    def _make_more(self, count):
        self._start += self.count * clock.SECOND
        self.unsent = self._arrivals(count)

    async def publish_next(self):
        self.in_flight += 1
        some = [self.unsent.pop() for _ in range(min(_EVENTS_PER_CALL, len(self.unsent)))]
        request = events.PublishRequest(
            **{name: [e for e in some if isinstance(e, kind)] for kind, name in _LISTS.items()}
        )
        while True:
            try:
                for each in (await self.calls["Publish"](request)).rejected:
                    assert each.erased and self._is_erased(getattr(request, each.list)[each.index])
                break
            except WherenextError as error:
                self.outcomes["Publish", error.code] += 1
                await asyncio.sleep(0.2)
        self.outcomes["Publish", "OK"] += 1
        for event in some:
            self.acknowledged[event.user_id, type(event)][event.SerializeToString()] = event
        self.in_flight -= 1

    async def keep_publishing(self):
        """However long the faults take: on a slow machine it sends more than `count` events."""
        while self.unsent or not self._is_ending:
            if not self.unsent:
                self._make_more(self.count // 10)
            if self._may_publish:
                await self.publish_next()
            await asyncio.sleep(self.pause)

    async def publish_the_rest(self):
        self.pause, self._is_ending = 0, True
        while self.unsent or self.in_flight:
            await asyncio.sleep(0.1)

    @asynccontextmanager
    async def not_publishing(self):
        self._may_publish = False
        try:
            while self.in_flight:
                await asyncio.sleep(0.01)
            yield
        finally:
            self._may_publish = True

    async def keep_asking(self):
        """Strangers, who must never see a withheld place, take turns with users."""
        for number in itertools.count():
            await self._may_ask.wait()
            self._asking += 1
            user = "stranger" if number % 2 else f"u{number % self.users}"
            try:
                if number % 5 == 0:
                    answer = await self.calls["Suggest"](SuggestRequest(user_id=user, prefix="s"))
                    shown = [each.text for each in answer.suggestions]
                else:
                    answer = await self.calls["Recommend"](
                        RecommendRequest(user_id=user, limit=100)
                    )
                    shown = [each.place_id for each in answer.places]
                    assert len(shown) == 100
                assert "secret-shut" not in shown and (
                    user != "stranger" or "secret-home" not in shown
                )
                self.outcomes[
                    "Ask", "OK" if user == "stranger" else Source.Name(answer.source)
                ] += 1
            except WherenextError as error:
                self.outcomes["Ask", f"{error.code}: {error}"] += 1
            self._asking -= 1
            await asyncio.sleep(0.01)

    @asynccontextmanager
    async def not_asking(self):
        self._may_ask.clear()
        try:
            while self._asking:
                await asyncio.sleep(0.01)
            yield
        finally:
            self._may_ask.set()

    async def delete_someone(self):
        """Their later events are all dated before the deletion too, so none may ever show."""
        self.deleted.add(user := self._someone())
        await when_available(
            lambda: self.calls["DeleteUser"](events.DeleteUserRequest(user_id=user))
        )

    def _someone(self):
        """One who has not been merged away."""
        users = (f"u{self.chance.randrange(self.users)}" for _ in itertools.count())
        return next(user for user in users if user not in self.merged_into)

    def _owner(self, user):
        return self.merged_into.get(user, user)

    def _is_erased(self, event):
        user = self._owner(event.user_id)
        return user in self.deleted or getattr(event, "place_id", "") in self.erased_places[user]

    async def merge_and_erase(self):
        """Someone logs in to a new account, and then erases all that they did at many places."""
        while (visitor := self._someone()) in self.deleted:
            pass
        account = self.merged_into[visitor] = f"account-of-{visitor}"
        merge = events.MergeUsersRequest(user_id=account, from_user_id=visitor)
        await when_available(lambda: self.calls["MergeUsers"](merge))
        place_ids = [each.place_id for each in self.chance.sample(PUBLIC, 50)]
        self.erased_places[account].update(place_ids)
        erase = events.DeleteEventsRequest(user_id=account, place_ids=place_ids)
        await when_available(lambda: self.calls["DeleteEvents"](erase))

    async def hide_a_place(self):
        hide = Place(place_id=self.spared.pop(), hidden=True)
        await self.calls["Publish"](events.PublishRequest(places=[hide]))

    async def take_things_away(self):
        await self.delete_someone()
        await self.merge_and_erase()
        await when_available(self.hide_a_place)
        request = events.DeletePlaceRequest(place_id=self.spared.pop())
        await when_available(lambda: self.calls["DeletePlace"](request))

    async def shows_only_the_spared(self):
        request = RecommendRequest(user_id="stranger", categories=["doomed"], limit=100)
        return set(ids(await self.calls["Recommend"](request))) == set(self.spared)

    async def window(self, user):
        return await when_available(
            lambda: self.calls["GetUser"](events.GetUserRequest(user_id=user))
        )

    async def seconds_until_fresh(self):
        """Until new events of enough users to reach every partition are all in their windows."""
        loop, mark = asyncio.get_running_loop(), self.chance.random()
        started, users = loop.time(), [f"probe-{mark}-{n}" for n in range(40)]
        probes = [
            CheckIn(user_id=user, place_id="p0", event_time=clock.timestamp(NOW)) for user in users
        ]
        await when_available(lambda: self.calls["Publish"](events.PublishRequest(check_ins=probes)))
        for user in users:
            while not (await self.window(user)).check_ins:
                assert loop.time() - started < 180, "the events never arrived"
                await asyncio.sleep(0.05)
        return loop.time() - started

    async def require_exact_windows(self):
        """Worked out here from the acknowledged events alone."""
        for user in sorted({user for user, _ in self.acknowledged}):
            window = await self.window(self._owner(user))
            for kind, name in _LISTS.items():
                sent = sorted(
                    self.acknowledged[user, kind].values(), key=lambda e: e.event_time.seconds
                )
                left = [event for event in sent if not self._is_erased(event)]
                found = list(getattr(window, name))
                for event in found:
                    event.user_id = user
                # Erasing events makes room, which only older ones that arrive later can take.
                certain = [event for event in sent[-100:] if not self._is_erased(event)]
                assert found[len(found) - len(certain) :] == certain, user
                assert all(event in left for event in found[: len(found) - len(certain)]), user
            assert user not in self.merged_into or not (await self.window(user)).ListFields()

    def failures(self):
        return {key: n for key, n in self.outcomes.items() if key[1][:2] not in ("OK", "SO")}
