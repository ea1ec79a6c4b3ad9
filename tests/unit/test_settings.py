import pytest
from pydantic import ValidationError

from tests.support.builders import JWT_SECRET, SERVICE_KEY, WITH_SECRET, WITH_TOKENS
from wherenext.settings import Settings


@pytest.mark.parametrize(
    "settings",
    [
        {"service_keys": "hunter2"},
        {"jwt_secret": JWT_SECRET, "service_keys": SERVICE_KEY},
        WITH_SECRET | {"service_keys": ""},
        WITH_SECRET | {"jwks_url": "https://example.test/keys"},
        WITH_TOKENS | {"jwks_url": "http://example.test/keys"},
        {"tls_cert_file": __file__},
        {"kafka_username": "app", "kafka_password": "hunter2"},
        {"kafka_protocol": "SASL_SSL"},
        {"kafka_ca_file": __file__},
        {"valkey_ca_file": __file__},
    ],
)
def test_half_made_security_is_refused_without_echoing_a_secret(settings):
    with pytest.raises(ValidationError, match="WHERENEXT_") as refusal:
        Settings(**settings)
    assert "hunter2" not in str(refusal.value) and JWT_SECRET not in str(refusal.value)
