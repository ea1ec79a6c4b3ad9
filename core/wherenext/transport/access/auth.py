"""Tells from an Authorization header who is calling: a backend, or one of an app's users."""

import asyncio
import hashlib
import logging
import math
import time
from typing import Any

import aiohttp
import jwt
from cachetools import LRUCache

from wherenext.errors import Unauthenticated, Unavailable
from wherenext.settings import Settings

logger = logging.getLogger(__name__)

_SHARED_ALGORITHMS = ["HS256", "HS384", "HS512"]
_PUBLIC_ALGORITHMS = [*(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512))]
_PUBLIC_ALGORITHMS += ["EdDSA"]
_MAX_TOKEN_LENGTH = 8000
_LEEWAY_SECONDS = 30
_TRUSTED_SECONDS = 60  # before a token is checked again, against keys that may have changed
_KEYS_LAST_SECONDS, _KEYS_PAUSE_SECONDS = 300, 10


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keys = {_digest(key) for key in settings.service_key_list}
        self._signing_keys = _SigningKeys(settings.jwks_url) if settings.jwks_url else None
        self._checked: LRUCache[bytes, tuple[str, float]] = LRUCache(100_000)

    async def user_of(self, authorization: str) -> str | None:
        """The token's subject, or None for a service key."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not 0 < len(token) <= _MAX_TOKEN_LENGTH:
            raise Unauthenticated("send a token or a service key as `Authorization: Bearer ...`")
        # Compared by digest, so that the time it takes says nothing about a key.
        if (digest := _digest(token)) in self._keys:
            return None
        user, until = self._checked.get(digest, ("", 0))
        if time.time() >= until:
            claims = await self._verified(token)
            until = min(int(claims["exp"]) + _LEEWAY_SECONDS, time.time() + _TRUSTED_SECONDS)
            self._checked[digest] = (user := claims["sub"]), until
        return user

    async def _verified(self, token: str) -> dict[str, Any]:
        settings = self._settings
        key: str | jwt.PyJWK = settings.jwt_secret.get_secret_value()
        if not (key or self._signing_keys) or token.count(".") != 2:
            raise Unauthenticated("the service key is not one of this server's")
        try:
            if self._signing_keys:
                key = await self._signing_keys.named(jwt.get_unverified_header(token).get("kid"))
            claims: dict[str, Any] = jwt.decode(
                token,
                key,
                _PUBLIC_ALGORITHMS if self._signing_keys else _SHARED_ALGORITHMS,
                {"require": ["exp", "iss", "aud", "sub"]},
                issuer=settings.jwt_issuer,
                audience=settings.jwt_audience,
                leeway=_LEEWAY_SECONDS,
            )
        except jwt.PyJWTError as error:
            raise Unauthenticated(f"the token was refused: {str(error)[:200]}") from None
        except (ValueError, TypeError, OverflowError):  # claims of types that PyJWT does not expect
            raise Unauthenticated("the token was refused: it is malformed") from None
        if not claims["sub"]:
            raise Unauthenticated("the token was refused: its subject is empty")
        return claims


class _SigningKeys:
    """A JWKS. Made-up key ids cannot make it call the provider more often."""

    def __init__(self, url: str) -> None:
        self._url, self._lock = url, asyncio.Lock()
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._tried = -math.inf

    async def named(self, key_id: str | None) -> jwt.PyJWK:
        is_known = key_id in self._keys
        if not (is_known and self._lock.locked()):
            async with self._lock:
                pause = _KEYS_LAST_SECONDS if is_known else _KEYS_PAUSE_SECONDS
                if time.monotonic() > self._tried + pause:
                    await self._fetch()
        if not self._keys:
            raise Unavailable("the keys at WHERENEXT_JWKS_URL could not be fetched: try again")
        if key_id not in self._keys:
            raise Unauthenticated("the token was refused: its `kid` names no known key")
        return self._keys[key_id]

    async def _fetch(self) -> None:
        """While the provider is down, the last keys are kept."""
        self._tried = time.monotonic()
        try:
            async with aiohttp.request(
                "GET",
                self._url,
                timeout=aiohttp.ClientTimeout(total=5),
                allow_redirects=False,
                raise_for_status=True,
            ) as reply:
                keys = jwt.PyJWKSet.from_dict(await reply.json(content_type=None)).keys
            self._keys = {key.key_id: key for key in keys if key.public_key_use in ("sig", None)}
        except (aiohttp.ClientError, jwt.PyJWTError, TimeoutError, ValueError, AttributeError) as e:
            logger.warning("could not fetch the signing keys (%s)", type(e).__name__)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
