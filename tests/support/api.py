"""A running system to call."""

import asyncio
import copy
import re
import shutil
import ssl
import time
from contextlib import asynccontextmanager
from urllib.parse import quote

import aiohttp
from google.protobuf.json_format import MessageToDict, ParseDict

from wherenext.datasets.publish import load
from wherenext.errors import BY_CODE, WherenextError
from wherenext.gateway.map_page import DemoHints
from wherenext.local.embedded import embedded
from wherenext.local.welcome import hints_of
from wherenext.process.supervisor import free_ports
from wherenext.settings import Settings
from wherenext.transport.api import METHODS
from wherenext.transport.grpc_client import bearer, open_channel, remote_handler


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
        request = METHODS[method].request_type(**fields)
        if not self.over_http:
            return await remote_handler(self.channel, method, self.token)(request)
        route, body = METHODS[method], MessageToDict(request)
        verb, path = route.http_verb, route.http_path
        for name in re.findall("{(.*?)}", path):
            path = path.replace(f"{{{name}}}", quote(getattr(request, name), safe=""))
            body.pop(request.DESCRIPTOR.fields_by_name[name].json_name, None)
        given = {"json" if verb == "POST" else "params": body}
        async with self.http.request(verb, path, headers=bearer(self.token), **given) as reply:
            body = await reply.json()
        if not reply.ok:
            raise BY_CODE.get(body["error"]["status"], WherenextError)(body["error"]["message"])
        return ParseDict(body, METHODS[method].response_type())

    async def publish(self, **lists):
        response = await self.call("Publish", **lists)
        assert not response.rejected
        if self.settle:
            await self.settle()

    async def recommend(self, user_id, **fields):
        """Without its random id, so that answers can be compared."""
        response = await self.call("Recommend", user_id=user_id, **fields)
        response.ClearField("list_id")
        response.ClearField("next_page_token")  # it holds the id
        return response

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
    settings = Settings(
        home=home, http_port=http_port, grpc_port=grpc_port, backend="embedded", **options
    )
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
