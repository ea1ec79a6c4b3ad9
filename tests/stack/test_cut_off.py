"""A replica that cannot reach Valkey, while the others can."""

from contextlib import aclosing, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from pydantic import SecretStr

from tests.support.api import eventually
from tests.support.builders import at, check_in, crowd_at, ids, place
from tests.support.services import services
from tests.support.valkey_servers import Endpoint, mark_rebuilt
from wherenext.errors import Unavailable
from wherenext.gateway.publish import Publisher
from wherenext.process.lifecycle import running
from wherenext.process.supervisor import free_ports
from wherenext.scoring.service import Scoring
from wherenext.storage.log import kafka
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.v1.events_pb2 import PublishRequest
from wherenext.v1.recommender_pb2 import RecommendRequest, SuggestRequest
from wherenext.v1.resources_pb2 import Place, Withheld

NAMES = {"hidden", "private", "home", "deleted", "banned", "cafe"}


@pytest.fixture
async def way_to_valkey(stack_settings):
    """And a store that takes it. It is closed until it is opened."""
    direct = urlsplit(stack_settings.valkey_url.get_secret_value())
    endpoint = Endpoint(SimpleNamespace(port=direct.port))
    url = direct.geturl().replace(f":{direct.port}", f":{endpoint.port}")
    settings = stack_settings.model_copy(update={"valkey_url": SecretStr(url)})
    async with aclosing(ValkeyStore(settings)) as store:
        yield endpoint, store


async def shown(scoring):
    handlers = scoring.handlers()
    places = await handlers["Recommend"](RecommendRequest(user_id="stranger"))
    phrases = await handlers["Suggest"](SuggestRequest(user_id="stranger"))
    return set(ids(places)), {each.text for each in phrases.suggestions}


async def shows(scoring, places, phrases):
    with suppress(Unavailable):
        return await shown(scoring) == (places, phrases)


async def test_a_cut_off_replica_learns_from_the_log_what_was_taken_away(
    stack_settings, way_to_valkey
):
    endpoint, store = way_to_valkey
    async with services(stack_settings, "gateway", "features") as (api, _, log):
        await api.publish(
            places=[place(name, private=False, hidden=False) for name in NAMES - {"home"}]
            + [place("home")],
            check_ins=crowd_at("home"),
        )
        scoring = Scoring(stack_settings, store, log)
        async with running(scoring.run()):
            async with endpoint.open():
                await eventually(lambda: shows(scoring, NAMES, NAMES))
            updates = [
                Place(place_id="hidden", hidden=True),
                Place(place_id="private", private=True),
                Place(place_id="home", category="Home"),
            ]
            await api.publish(places=updates)
            await api.call("DeletePlace", place_id="deleted")
            await api.call("BanPhrase", text="banned")
            await api.call("DeleteUser", user_id="ada")
            await eventually(lambda: shows(scoring, {"banned", "cafe"}, {"cafe"}))

            late = PublishRequest(
                check_ins=[check_in("ada", "cafe"), check_in("bob", "cafe")],
                places=[place("deleted", undated=True), place("new")],
            )
            response = await Publisher(log, store).publish(late)
            erased = [(each.list, each.index) for each in response.rejected if each.erased]
            assert erased == [("check_ins", 0), ("places", 0)]
            assert [each.reason for each in response.withheld] == [Withheld.WITHHELD_UNKNOWN]

            # Too old to win, so the store has no change to announce.
            await api.publish(places=[Place(place_id="cafe", hidden=True, update_time=at(0))])
            await api.call("UnbanPhrase", text="banned")
            await eventually(lambda: shows(scoring, {"banned"}, set()))
            async with endpoint.open():
                await eventually(lambda: shows(scoring, *[{"banned", "cafe"}] * 2))


async def test_a_replica_that_reaches_neither_store_nor_log_refuses_to_answer(
    stack_settings, way_to_valkey, monkeypatch
):
    async def refuses():
        try:
            await shown(scoring)
        except Unavailable as error:
            return "neither the store nor the log" in str(error)

    endpoint, store = way_to_valkey
    monkeypatch.setattr(kafka, "WAIT_SECONDS", 0.1)
    no_kafka = stack_settings.model_copy(update={"kafka_servers": f"127.0.0.1:{free_ports(1)[0]}"})
    async with aclosing(KafkaLog(no_kafka)) as log, aclosing(ValkeyStore(stack_settings)) as direct:
        await mark_rebuilt(direct)
        scoring = Scoring(no_kafka.model_copy(update={"served_sample": 0}), store, log)
        async with running(scoring.run()):
            async with endpoint.open():
                await eventually(lambda: shows(scoring, set(), set()))
            await eventually(refuses)
            async with endpoint.open():
                await eventually(lambda: shows(scoring, set(), set()))
