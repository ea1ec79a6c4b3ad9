"""How to reach the Kafka cluster, and what our topics and group are called there."""

import ssl
from typing import Any

from wherenext.domain.kinds import Topic
from wherenext.errors import InvalidInput
from wherenext.settings import Settings

WAIT_SECONDS = 10
REQUEST_MS = WAIT_SECONDS * 1000 // 2  # leaves time for a second try
FILLER_KEY = b"wherenext-filler"


def is_filler(record: Any) -> bool:
    """Whether it was written only to make Kafka start a new segment. Readers skip it."""
    return record.value is None and record.key == FILLER_KEY


def topic_name(settings: Settings, topic: Topic) -> str:
    return f"{settings.prefix}.{topic}"


def features_group(settings: Settings) -> str:
    return f"{settings.prefix}-features"


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if "SSL" not in settings.kafka_protocol:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    except OSError as error:
        raise InvalidInput(
            f"could not load Kafka's TLS files ({error}): WHERENEXT_KAFKA_CA_FILE, "
            "WHERENEXT_KAFKA_CERT_FILE and WHERENEXT_KAFKA_KEY_FILE must be readable PEM"
        ) from error
    return context


def client_options(settings: Settings) -> dict[str, Any]:
    """For any of kafka-python's clients."""
    return {
        "bootstrap_servers": settings.kafka_servers,
        "reconnect_backoff_max_ms": 1000,
        "bootstrap_timeout_ms": WAIT_SECONDS * 1000,
        "security_protocol": settings.kafka_protocol,
        "ssl_context": tls_context(settings),
        "sasl_mechanism": settings.kafka_mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": settings.kafka_password.get_secret_value(),
    }
