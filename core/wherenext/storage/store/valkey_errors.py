"""Says why Valkey cannot be used, and what to do about it.

No message quotes the client's error, which may hold the URL's password or a command's values.
"""

import ssl
from collections.abc import Iterator
from typing import NamedTuple

from valkey import exceptions

from wherenext.errors import Unavailable

_URL = "WHERENEXT_VALKEY_URL"
COMMANDS = ("eval", "evalsha", "info", "mget", "set", "del", "scan", "zadd", "zrange")
CLUSTER_COMMANDS = ("cluster|slots", "command", "asking")
_LEAST_VERSION = 7  # for a script's flags, and for asking its rights
# A server that expects TLS, or a client's certificate, may only close the connection.
_NEVER_ANSWERED = (
    f"see that it is running, and that {_URL} has its address, valkeys:// if it uses TLS, and "
    "?ssl_certfile=FILE&ssl_keyfile=FILE if it asks for a client certificate"
)
# By words in the server's reply, for those that the client gives no class of their own.
_REFUSALS = {
    "MISCONF": "Valkey cannot save to its disk, so it refuses writes: see its log",
    "NOREPLICAS": "Valkey refuses writes while it has too few replicas: bring them back",
    "DENIED": f"Valkey is in protected mode: give it a password, and put that in {_URL}",
    "WRONGTYPE": "Valkey's list of changes was overwritten: empty Valkey, so that it is rebuilt",
    "DB index is out of range": f"Valkey has no database of the number in {_URL}",
    "SELECT is not allowed": f"a Valkey Cluster has one database: take the number out of {_URL}",
    "'db' must be 0": f"a Valkey Cluster has one database: take the number out of {_URL}",
}


class Unusable(Unavailable):
    """Waiting alone will not help: someone must change the server or the settings."""


class Full(Unusable):
    def __init__(self) -> None:
        super().__init__(
            "Valkey is full, so events wait in Kafka and are not applied: "
            "raise its maxmemory, or add a shard"
        )


class Server(NamedTuple):
    """From INFO, which managed services allow where they deny CONFIG. Empty if INFO omits it."""

    run_id: str
    redis_version: str  # the one that it is compatible with: 7.2 for every Valkey
    cluster_enabled: str
    role: str
    maxmemory: str
    maxmemory_policy: str

    def require_usable(self, as_cluster: bool) -> None:
        if int(self.redis_version.partition(".")[0] or _LEAST_VERSION) < _LEAST_VERSION:
            raise Unusable(
                f"the server at {_URL} is too old ({self.redis_version}): use Valkey 7.2 or later"
            )
        if self.cluster_enabled == ("0" if as_cluster else "1"):
            raise Unusable(
                f"Valkey is {'not ' if as_cluster else ''}a cluster: "
                f"set WHERENEXT_VALKEY_CLUSTER={'false' if as_cluster else 'true'}"
            )
        # The volatile policies evict only keys that expire, and ours never do.
        if self.maxmemory_policy.startswith("allkeys") and self.maxmemory != "0":
            raise Unusable(
                f"Valkey may evict users' history ({self.maxmemory_policy}), so it is not used: "
                "set its maxmemory-policy to noeviction. If it has evicted any keys, empty it "
                "too, so that it is rebuilt"
            )
        if self.role == "slave" and not as_cluster:  # a cluster's replica redirects every call
            raise _replica()


def explained(error: BaseException, has_answered: bool) -> Unavailable:
    """`has_answered` says that the URL has worked before, and so is not at fault."""
    for cause in _causes(error):
        if known := _known(cause):
            return known
    advice = "try again" if has_answered else _NEVER_ANSWERED
    return Unavailable(f"Valkey is unavailable ({type(error).__name__}): {advice}")


def _known(error: BaseException) -> Unavailable | None:
    match error:
        case Unavailable():
            return error
        case exceptions.OutOfMemoryError():
            return Full()
        case exceptions.ReadOnlyError():
            return _replica()
        case exceptions.AuthenticationError():
            return Unusable(f"Valkey refused the user name or password: correct them in {_URL}")
        case ssl.SSLCertVerificationError():
            return Unusable(
                f"Valkey's certificate was refused ({error.verify_message}): it must name the "
                f"host in {_URL}, and come from the authority in WHERENEXT_VALKEY_CA_FILE"
            )
        case exceptions.NoPermissionError():
            return _forbidden(str(error))
        case exceptions.ValkeyError() | exceptions.ValkeyClusterException():
            text = str(error)
            if any(words in text for words in ("ACL failure", "nknown command", "Invalid command")):
                return _forbidden(text)
            return next((Unusable(why) for words, why in _REFUSALS.items() if words in text), None)
    return None


def _forbidden(text: str) -> Unusable:
    named = [name for name in COMMANDS + CLUSTER_COMMANDS if f"'{name}'" in text.lower()]
    return Unusable(
        f"Valkey does not allow {named[0].upper() if named else 'a command or a key'}: the user "
        f"in {_URL} needs the keys that start with WHERENEXT_PREFIX and a colon, and "
        f"+{' +'.join(COMMANDS)} (in a cluster, also +{' +'.join(CLUSTER_COMMANDS)})"
    )


def _replica() -> Unusable:
    return Unusable(f"Valkey is a replica: unless a failover is under way, give {_URL} the primary")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
