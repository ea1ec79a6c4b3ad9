"""TLS and passwords against the real servers, with a Kafka user who has no admin rights."""

import asyncio
import json
import re
import ssl
from contextlib import aclosing

import aiohttp
import pytest
from pydantic import SecretStr

from tests.support.api import eventually
from tests.support.builders import JWT_SECRET, SERVICE_KEY, check_in, ids, place, query, token_of
from tests.support.services import is_ready, services
from tests.support.special_servers import KAFKA_PASSWORD
from wherenext.client import Client
from wherenext.domain.kinds import Topic
from wherenext.errors import InvalidInput, Unauthenticated, Unavailable
from wherenext.storage.log import ProducedRecord, kafka_config
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.topics import create_topics
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.trainer.archiver.job import archive_once
from wherenext.transport.grpc_client import open_channel, remote_handler
from wherenext.v1.recommender_pb2 import RecommendRequest
from wherenext.v1.resources_pb2 import Location


async def test_every_service_works_over_tls_and_logs_nothing_about_anyone(secured):
    user, text, spot = "user-xq7", "sensitive search", Location(latitude=40.123456, longitude=-3.7)
    async with services(secured, "gateway", "features", "scoring") as (backend, _, log):
        await eventually(lambda: is_ready(backend))
        await backend.publish(places=[place("cafe", private=False)])
        own = backend.using(token_of(user))
        for own.over_http in (False, True):
            await own.publish(
                check_ins=[check_in(user, "cafe")], queries=[query(user, text, location=spot)]
            )
            assert ids(await own.recommend(user, location=spot)) == ["cafe"]
            assert await own.suggest(user, "sens") == [text]
            with pytest.raises(InvalidInput):
                await own.recommend(user, location=spot, limit=1000)
        assert (await archive_once(secured, log))["archived_rows"] >= 3
        await log.append([ProducedRecord(Topic.EVENTS, user.encode(), text.encode())])
        await own.call("DeleteUser", user_id=user)

        async with open_channel(backend.settings.scoring_address, secured) as scoring:
            with pytest.raises(Unauthenticated):
                await remote_handler(scoring, "Recommend")(RecommendRequest(user_id=user))
        trust = ssl.create_default_context(cafile=secured.connect_ca_file)
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", backend.settings.http_port, ssl=trust
        )
        writer.write(
            f"GET /v1/users/{user} HTTP/1.1\r\nAuthorization: Bearer {own.token}\0\r\n\r\n".encode()
        )
        assert b" 400 " in await reader.readline()
        writer.close()
        await asyncio.to_thread(_only_a_trusting_client_connects, backend.settings)
        with pytest.raises(aiohttp.ClientError):
            async with aiohttp.request(
                "GET", f"http://127.0.0.1:{backend.settings.http_port}/readyz"
            ):
                pass

    lines = [
        line for path in (secured.home / "logs").iterdir() for line in path.read_text().splitlines()
    ]
    assert lines and all(json.loads(line)["level"] for line in lines)
    valkey_password = re.search(r":(\w+)@", secured.valkey_url.get_secret_value())[1]
    secrets = (SERVICE_KEY, JWT_SECRET, KAFKA_PASSWORD, valkey_password, own.token[-20:])
    assert not [
        line for line in lines for each in (*secrets, user, text, "40.1234") if each in line
    ]
    kept = [path for path in (secured.home / "archive").rglob("*") if path.is_file()]
    assert kept and not any(path.stat().st_mode & 0o077 for path in kept)


def _only_a_trusting_client_connects(settings):
    address = f"127.0.0.1:{settings.grpc_port}"
    with Client(address, token=SERVICE_KEY, ca_file=settings.connect_ca_file) as client:
        assert client.recommend("ada").places
    for options in ({}, {"ca_file": settings.home / "other.pem"}):
        with Client(address, token=SERVICE_KEY, **options) as client, pytest.raises(Unavailable):
            client.recommend("ada")


async def test_a_wrong_password_authority_or_name_gets_nowhere(secured, monkeypatch):
    monkeypatch.setattr(kafka_config, "WAIT_SECONDS", 1)
    url, other = secured.valkey_url.get_secret_value(), secured.home / "other.pem"
    for change in (
        {"valkey_ca_file": other},
        {"valkey_url": SecretStr(url.replace("127.0.0.1", "localhost"))},
        {"valkey_url": SecretStr(url.replace("://:", "://:wrong"))},
    ):
        async with aclosing(ValkeyStore(secured.model_copy(update=change))) as store:
            with pytest.raises(Unavailable, match="Valkey"):
                await store.read([b"key"])
    for change in ({"kafka_ca_file": other}, {"kafka_password": SecretStr("wrong")}):
        async with aclosing(KafkaLog(secured.model_copy(update=change))) as log:
            with pytest.raises(Unavailable, match="Kafka"):
                await log.spans(Topic.EVENTS)


def test_the_services_user_cannot_change_topics(secured):
    with pytest.raises(Unavailable, match="could not"):
        create_topics(secured.model_copy(update={"log_retention_days": 1}))
