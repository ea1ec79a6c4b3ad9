"""Builders, and a running system to call."""

import asyncio
import copy
import shutil
import ssl
import time
from contextlib import asynccontextmanager
from urllib.parse import quote

import aiohttp
import jwt
from google.protobuf.json_format import MessageToDict, ParseDict

from wherenext.common import clock
from wherenext.datasets.publish import load
from wherenext.errors import BY_CODE, WherenextError
from wherenext.gateway.map_page import DemoHints
from wherenext.local.embedded import embedded
from wherenext.local.welcome import hints_of
from wherenext.process.supervisor import free_ports
from wherenext.settings import Settings
from wherenext.transport.api import request_type, response_type
from wherenext.transport.grpc_client import bearer, open_channel, remote_handler
from wherenext.v1.resources_pb2 import CheckIn, Location, Place, Query

NOW = 1_750_000_000 * clock.SECOND  # Sunday 15 June 2025, 15:06 UTC
MADRID = Location(latitude=40.4168, longitude=-3.7038)
TOKYO = Location(latitude=35.68, longitude=139.76)
HTTP_PATHS = {
    "Publish": "/v1/events",
    "Recommend": "/v1/recommend",
    "BatchRecommend": "/v1/recommend:batch",
    "Suggest": "/v1/suggest",
}


SERVICE_KEY, JWT_SECRET = "service-key-" * 4, "shared-secret-" * 5
WITH_TOKENS = {"service_keys": SERVICE_KEY, "jwt_issuer": "the-app", "jwt_audience": "wherenext"}
WITH_SECRET = WITH_TOKENS | {"jwt_secret": JWT_SECRET}


def token_of(user, key=JWT_SECRET, algorithm="HS256", kid=None, **changes):
    claims = {"sub": user, "iss": "the-app", "aud": "wherenext", "exp": time.time() + 600} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, key, algorithm, kid and {"kid": kid})


def at(minutes):
    return clock.timestamp(NOW + int(minutes * clock.MINUTE))


def north_of(location, km):
    return Location(latitude=location.latitude + km / 111.195, longitude=location.longitude)


def check_in(user, place_id, minutes=0, **fields):
    return CheckIn(user_id=user, place_id=place_id, event_time=at(minutes), **fields)


def query(user, text, minutes=0, **fields):
    return Query(user_id=user, text=text, event_time=at(minutes), **fields)


def place(place_id, location=MADRID, **fields):
    return Place(**{"place_id": place_id, "name": place_id, "location": location, **fields})


def crowd_at(place_id, people):
    return [check_in(f"visitor-{number}", place_id) for number in range(people)]


def ids(response):
    return [entry.place_id for entry in response.places]


async def eventually(probe, seconds=60):
    """Polls until the probe gives something true."""
    deadline = time.monotonic() + seconds
    while not (result := await probe()):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.05)
    return result


class Api:
    """Calls a running system over gRPC or, with `over_http`, over HTTP."""

    def __init__(self, settings, channel, http, settle=None):
        self.settings, self.channel, self.http, self.settle = settings, channel, http, settle
        self.over_http, self.token = False, settings.own_token

    def using(self, token):
        other = copy.copy(self)
        other.token = token
        return other

    async def call(self, method, **fields):
        request = request_type(method)(**fields)
        if not self.over_http:
            return await remote_handler(self.channel, method, self.token)(request)
        verb, path, body = "POST", HTTP_PATHS.get(method), MessageToDict(request)
        if path is None:
            verb, body = "GET" if method == "GetUser" else "DELETE", None
            path = f"/v1/users/{quote(request.user_id, safe='')}"
        async with self.http.request(verb, path, json=body, headers=bearer(self.token)) as reply:
            body = await reply.json()
        if not reply.ok:
            raise BY_CODE.get(body["error"]["status"], WherenextError)(body["error"]["message"])
        return ParseDict(body, response_type(method)())

    async def publish(self, **lists):
        response = await self.call("Publish", **lists)
        assert not response.rejected
        if self.settle:
            await self.settle()

    async def recommend(self, user_id, **fields):
        return await self.call("Recommend", user_id=user_id, **fields)

    async def suggest(self, user_id, prefix="", **fields):
        response = await self.call("Suggest", user_id=user_id, prefix=prefix, **fields)
        return [suggestion.text for suggestion in response.suggestions]


@asynccontextmanager
async def connected(settings, settle=None):
    url = f"{'https' if settings.tls_cert_file else 'http'}://127.0.0.1:{settings.http_port}"
    trust = settings.connect_ca_file and ssl.create_default_context(cafile=settings.connect_ca_file)
    async with (
        open_channel(f"127.0.0.1:{settings.grpc_port}", settings) as channel,
        aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(ssl=trust or True)) as http,
    ):
        yield Api(settings, channel, http, settle)


@asynccontextmanager
async def running_embedded(home, models=None, dataset=None, **options):
    """It runs in a task of its own, because a fixture's set-up and tear-down are two tasks."""
    http_port, grpc_port = free_ports(2)
    settings = Settings(home=home, http_port=http_port, grpc_port=grpc_port, **options)
    if models:
        shutil.copytree(models, settings.models)
    hints = hints_of(dataset, is_generated=True) if dataset else DemoHints()
    started, finished = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def host():
        async with embedded(settings, None, lambda: True, hints) as system:
            if dataset:
                await load(dataset, system.handlers["Publish"])
            await system.settle()
            started.set_result(system)
            await finished.wait()

    hosting = asyncio.create_task(host())
    await asyncio.wait([started, hosting], return_when=asyncio.FIRST_COMPLETED)
    try:
        if started.done():
            async with connected(settings, started.result().settle) as api:
                yield api
    finally:
        finished.set()
        await hosting
