"""Tokens and keys, over both transports."""

import asyncio
import base64
import hashlib
import hmac
import json
import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.api import running_embedded
from tests.support.builders import (
    SERVICE_KEY,
    TOKYO,
    WITH_SECRET,
    WITH_TOKENS,
    check_in,
    ids,
    place,
    query,
    token_of,
)
from wherenext.client import Client
from wherenext.errors import Exhausted, Forbidden, Unauthenticated, Unavailable
from wherenext.transport.access import auth
from wherenext.transport.api import METHODS
from wherenext.transport.grpc_client import bearer
from wherenext.v1.recommender_pb2 import RecommendRequest


@pytest.fixture(params=["grpc", "http"])
async def backend(tmp_path, request):
    async with running_embedded(tmp_path, **WITH_SECRET) as api:
        api.over_http = request.param == "http"
        await api.publish(
            places=[place("cafe", private=False), place("bobs-home", TOKYO, private=True)],
            check_ins=[check_in("bob", "bobs-home")],
            queries=[query("bob", "divorce lawyer")],
        )
        yield api


def about_bob(method):
    others = {
        "BatchRecommend": {"requests": [RecommendRequest(user_id="bob")]},
        "Publish": {},
        "GetPlace": {"place_id": "bobs-home", "user_id": "bob"},
        "DeleteEvents": {"user_id": "bob", "place_ids": ["bobs-home"]},
        "MergeUsers": {"user_id": "ada", "from_user_id": "bob"},
        "Related": {"place_id": "cafe", "user_id": "bob"},
        "DeletePlace": {"place_id": "bobs-home"},
        **{name: {"text": "divorce lawyer"} for name in ("BanPhrase", "UnbanPhrase")},
    }
    return others.get(method, {"user_id": "bob"})


async def test_no_route_answers_without_a_token_that_passes(backend):
    bad_tokens = [
        *("", "wrong-key", SERVICE_KEY[:-1], "a.b.c", token_of("bob") + "x" * 7000),
        token_of("bob", key="another-secret-" * 5),
        token_of("bob", key=None, algorithm="none"),
        token_of("bob", exp=time.time() - 60),
        token_of("bob", nbf=time.time() + 60),
        token_of("bob", exp=float("inf")),
        *(token_of("bob", **{claim: "other"}) for claim in ("iss", "aud", "exp")),
        *(token_of("bob", **{claim: None}) for claim in ("iss", "aud", "exp", "sub")),
        *(token_of(subject) for subject in ("", 7)),
    ]
    for method in METHODS:
        for token in bad_tokens:
            with pytest.raises(Unauthenticated):
                await backend.using(token).call(method, **about_bob(method))
    assert (await backend.call("GetUser", user_id="bob")).check_ins


async def test_one_users_token_gets_nothing_of_anothers_on_any_route(backend):
    ada = backend.using(token_of("ada"))
    for method in METHODS.keys() - {"Publish"}:
        with pytest.raises(Forbidden):
            await ada.call(method, **about_bob(method))
    with pytest.raises(Forbidden):
        await ada.call("BatchRecommend", requests=[RecommendRequest(user_id="ada")])
    response = await ada.call(
        "Publish",
        check_ins=[check_in("bob", "cafe", 1), check_in("ada", "cafe")],
        queries=[query("bob", "planted")],
        places=[place("bobs-home", private=False)],
    )
    assert [(r.list, r.index) for r in response.rejected] == [
        ("check_ins", 0),
        ("queries", 0),
        ("places", 0),
    ]
    await backend.settle()
    bob = await backend.call("GetUser", user_id="bob")
    assert (len(bob.check_ins), len(bob.queries)) == (1, 1)
    assert ids(await ada.recommend("ada")) == ["cafe"] and await ada.suggest("ada", "div") == []
    for token, status in (("", 401), (ada.token, 403), (SERVICE_KEY, 200)):
        async with backend.http.get("/metrics", headers=bearer(token)) as reply:
            assert reply.status == status and "bob" not in await reply.text()


async def test_a_user_can_publish_read_ask_and_delete_as_themselves(backend):
    ada = backend.using(token_of("ada"))
    await ada.publish(check_ins=[check_in("ada", "cafe")], queries=[query("ada", "tapas")])
    window = await ada.call("GetUser", user_id="ada")
    assert list(window.check_ins) == [check_in("ada", "cafe")] and window.places[0].name == "cafe"
    assert (await ada.recommend("ada")).places[0].reason == "You have been here before"
    assert await ada.suggest("ada", "tap") == ["tapas"]
    await ada.call("DeleteUser", user_id="ada")
    assert not (await ada.call("GetUser", user_id="ada")).check_ins


async def test_a_user_is_held_to_a_rate_and_a_service_key_is_not(tmp_path):
    async with running_embedded(tmp_path, user_rate=0.5, **WITH_SECRET) as backend:
        ada = backend.using(token_of("ada"))
        for _ in range(5):
            await ada.recommend("ada")
        for ada.over_http in (False, True):
            with pytest.raises(Exhausted, match=r"0\.5 calls a second"):
                for _ in range(5):
                    await ada.recommend("ada")
        bob = backend.using(token_of("bob"))
        await bob.publish(check_ins=[check_in("bob", "cafe", n) for n in range(2000)])
        with pytest.raises(Exhausted):
            await bob.recommend("bob")
        for _ in range(20):
            await backend.recommend("ada")


async def test_keys_come_from_a_jwks_url_and_follow_its_rotation(tmp_path, monkeypatch):
    keys = {kid: ec.generate_private_key(ec.SECP256R1()) for kid in ("old", "new")}
    published, fetches = [], []

    async def jwks(request):
        fetches.append(request)
        as_jwk = jwt.algorithms.ECAlgorithm.to_jwk
        listed = [as_jwk(keys[kid].public_key(), as_dict=True) | {"kid": kid} for kid in published]
        return web.json_response({"keys": listed}, status=200 if listed else 500)

    async def ask(token):
        return await api.using(token).recommend("ada")

    app = web.Application()
    app.router.add_get("/keys", jwks)
    async with (
        TestServer(app, host="127.0.0.1") as provider,
        running_embedded(tmp_path, jwks_url=str(provider.make_url("/keys")), **WITH_TOKENS) as api,
    ):
        old, new = (token_of("ada", keys[kid], "ES256", kid) for kid in keys)
        with monkeypatch.context() as patch:
            patch.setattr(auth, "_KEYS_PAUSE_SECONDS", 0)
            with pytest.raises(Unavailable, match="JWKS"):
                await ask(old)
            published.append("old")
            fetches.clear()
            await ask(old)
        for forged in (
            new,
            token_of("ada", keys["new"], "ES256", "old"),
            _signed_with_public(keys["old"]),
        ):
            with pytest.raises(Unauthenticated):
                await ask(forged)
        assert len(fetches) == 1
        monkeypatch.setattr(auth, "_KEYS_PAUSE_SECONDS", 0)
        published[:] = ["new"]
        await ask(new)
        with pytest.raises(Unauthenticated):
            await ask(token_of("ada", keys["old"], "ES256", "old"))


def _signed_with_public(key):
    """HS256 with the public key as its secret, which a server that trusts `alg` would accept."""
    pem = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    header = base64.urlsafe_b64encode(json.dumps({"alg": "HS256", "kid": "old"}).encode())
    signed = header.rstrip(b"=") + b"." + token_of("ada").split(".")[1].encode()
    signature = base64.urlsafe_b64encode(hmac.digest(pem, signed, hashlib.sha256)).rstrip(b"=")
    return (signed + b"." + signature).decode()


async def test_the_python_client_presents_its_token(backend):
    def use():
        address = f"127.0.0.1:{backend.settings.grpc_port}"
        with Client(address, token=token_of("bob")) as client:
            assert client.get_user("bob").check_ins
            with pytest.raises(Forbidden):
                client.get_user("ada")

    await asyncio.to_thread(use)
