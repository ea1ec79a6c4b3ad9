"""Constant events and requests, and an account of what was acknowledged and answered."""

import asyncio
import itertools
import random
from collections import Counter, defaultdict
from contextlib import asynccontextmanager

from tests.support.builders import MADRID, NOW, ids, north_of, place
from wherenext.common import clock
from wherenext.errors import WherenextError
from wherenext.process.lifecycle import when_available
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1 import events_pb2 as events
from wherenext.v1.recommender_pb2 import RecommendRequest, Source, SuggestRequest
from wherenext.v1.resources_pb2 import CheckIn, Place, Query

PUBLIC = [place(f"p{n}", north_of(MADRID, n / 50), private=False) for n in range(200)]
WITHHELD = [place("secret-home", private=True), place("secret-shut", hidden=True)]
DOOMED = [place(f"doomed-{n}", category="doomed", private=False) for n in range(40)]
_EVENTS_PER_CALL, _EVENTS_PER_USER = 50, 80


class Traffic:
    def __init__(self, channel, seed, count):
        self.calls = {
            name: remote_handler(channel, name)
            for name in ("Publish", "GetUser", "DeleteUser", "DeletePlace", "Recommend", "Suggest")
        }
        self.chance, self.users = random.Random(seed), count // _EVENTS_PER_USER
        self.count, self.in_flight, self._start = count, 0, NOW
        self.unsent = self._arrivals(count)
        self.acknowledged = defaultdict(dict)  # by user and list: each event, by its bytes
        self.deleted = set()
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
                event = CheckIn(place_id=chance.choice(PUBLIC + WITHHELD).place_id, **fields)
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
            check_ins=[e for e in some if isinstance(e, CheckIn)],
            queries=[e for e in some if isinstance(e, Query)],
        )
        while True:
            try:
                for each in (await self.calls["Publish"](request)).rejected:
                    assert (
                        each.erased
                        and getattr(request, each.list)[each.index].user_id in self.deleted
                    )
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
        user = f"u{self.chance.randrange(self.users)}"
        self.deleted.add(user)
        await when_available(
            lambda: self.calls["DeleteUser"](events.DeleteUserRequest(user_id=user))
        )

    async def hide_a_place(self):
        hide = Place(place_id=self.spared.pop(), hidden=True)
        await self.calls["Publish"](events.PublishRequest(places=[hide]))

    async def take_things_away(self):
        await self.delete_someone()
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
            window = await self.window(user)
            for kind, found in ((CheckIn, window.check_ins), (Query, window.queries)):
                sent = sorted(
                    self.acknowledged[user, kind].values(), key=lambda e: e.event_time.seconds
                )
                assert list(found) == ([] if user in self.deleted else sent[-100:]), user

    def failures(self):
        return {key: n for key, n in self.outcomes.items() if key[1][:2] not in ("OK", "SO")}
