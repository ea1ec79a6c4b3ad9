"""Tells a wrong set-up from an outage, and words each for the operator."""

import socket
import ssl
from contextlib import suppress

from kafka.cluster import collect_hosts
from kafka.errors import (
    GroupAuthorizationFailedError,
    SaslAuthenticationFailedError,
    TopicAuthorizationFailedError,
)

from wherenext.errors import Unavailable
from wherenext.settings import Settings
from wherenext.storage.log.kafka_config import features_group, tls_context

_PROBE_SECONDS = 5
_WRONG_LOGIN = (
    "Kafka refused the login: check WHERENEXT_KAFKA_USERNAME and WHERENEXT_KAFKA_PASSWORD, "
    "and that its listener takes this WHERENEXT_KAFKA_MECHANISM and WHERENEXT_KAFKA_PROTOCOL"
)


def refusal(error: Exception, settings: Settings, right: str) -> Unavailable | None:
    """What to change, if Kafka turned down a call that needs this right on a topic.

    The broker's own text is left out, because it may name the user.
    """
    match error:
        case SaslAuthenticationFailedError():
            return Unavailable(_WRONG_LOGIN)
        case TopicAuthorizationFailedError():
            return Unavailable(
                f"Kafka refused access: grant this user {right} on the topics "
                f"that start with {settings.prefix}"
            )
        case GroupAuthorizationFailedError():
            return Unavailable(
                "Kafka refused access: grant this user Read on the group "
                + features_group(settings)
            )
    return None


def outage(error: Exception) -> Unavailable:
    return Unavailable(f"Kafka is unavailable ({type(error).__name__}): try again")


def why_no_connection(settings: Settings) -> Unavailable:
    """Asks the servers again, because kafka-python reports all such causes as a timeout."""
    for host, port, _ in collect_hosts(settings.kafka_servers):
        with suppress(OSError), socket.create_connection((host, port), _PROBE_SECONDS) as plain:
            return Unavailable(_handshake_problem(settings, plain, host))
    return Unavailable(
        "Kafka is unavailable (nothing in WHERENEXT_KAFKA_SERVERS takes connections): try again"
    )


def _handshake_problem(settings: Settings, plain: socket.socket, host: str) -> str:
    """A TLS handshake shows whether the server is alive, and whether it speaks TLS."""
    context, speaks_tls = tls_context(settings), True
    try:
        (context or ssl.create_default_context()).wrap_socket(plain, server_hostname=host).close()
    except ssl.SSLCertVerificationError as error:
        if context:
            return (
                f"Kafka's certificate is not trusted ({error.verify_message}): "
                "check WHERENEXT_KAFKA_CA_FILE and the names in WHERENEXT_KAFKA_SERVERS"
            )
    except TimeoutError:
        return "Kafka is unavailable (it takes connections, and does not answer): try again"
    except OSError:
        speaks_tls = False
    if speaks_tls and not context:
        return "Kafka expects TLS: set WHERENEXT_KAFKA_PROTOCOL to SSL or SASL_SSL"
    if context and not speaks_tls:
        return "Kafka refused TLS: check WHERENEXT_KAFKA_PROTOCOL and WHERENEXT_KAFKA_CERT_FILE"
    if "SASL" in settings.kafka_protocol:
        return _WRONG_LOGIN
    return (
        "Kafka closes each connection, as it does when it expects a login or a client "
        "certificate: check WHERENEXT_KAFKA_PROTOCOL and WHERENEXT_KAFKA_CERT_FILE"
    )
