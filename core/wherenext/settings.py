"""Every setting, read from WHERENEXT_* environment variables."""

import ipaddress
import math
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from platformdirs import user_cache_path
from pydantic import Field, FilePath, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from wherenext.common import clock

MIN_SECRET_LENGTH = 32
STACK_FILE = "stack.env"  # where `up` says how to reach its Kafka and Valkey


def is_loopback(host: str) -> bool:
    try:
        return host in ("localhost", "127.0.0.1") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Settings(BaseSettings):
    # A refused value may be a secret, so errors do not echo it.
    model_config = SettingsConfigDict(
        env_prefix="WHERENEXT_", env_ignore_empty=True, hide_input_in_errors=True
    )

    home: Path = Path(".wherenext")
    cache: Path = user_cache_path("wherenext")
    # Where the log and the store are: SQLite files in the home, or Kafka and Valkey.
    backend: Literal["embedded", "stack"] = "stack"

    host: str = "127.0.0.1"
    http_port: int = Field(8080, ge=1, le=65535)
    grpc_port: int = Field(50051, ge=1, le=65535)
    scoring_port: int = Field(50052, ge=1, le=65535)
    scoring_address: str = "127.0.0.1:50052"
    scoring_workers: int | None = Field(None, ge=1)
    worker: int | None = None  # which of them this process is; their supervisor sets it
    device: Literal["cpu", "cuda"] = "cpu"

    service_keys: SecretStr = SecretStr("")
    jwt_secret: SecretStr = SecretStr("")
    jwks_url: str = ""
    jwt_issuer: str = ""
    jwt_audience: str = ""
    user_rate: float = Field(20, gt=0)
    tls_cert_file: FilePath | None = None
    tls_key_file: FilePath | None = None

    # For calling a server: the commands call the gateway, and the gateway calls scoring.
    token: SecretStr = SecretStr("")
    connect_tls: bool = False
    connect_ca_file: FilePath | None = None

    kafka_servers: str = "127.0.0.1:9092"
    kafka_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str = ""
    kafka_password: SecretStr = SecretStr("")
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    valkey_url: SecretStr = SecretStr("valkey://127.0.0.1:6379")
    valkey_ca_file: FilePath | None = None
    valkey_cluster: bool = False
    prefix: str = Field("wherenext", pattern=r"^[A-Za-z0-9._-]+$")
    partitions: int = Field(6, ge=1)
    metrics_port: int | None = Field(None, ge=1, le=65535)

    models_url: str = ""
    archive_url: str = ""
    archive_every_hours: float = Field(1, gt=0)
    log_retention_days: float = Field(7, gt=0)
    retention_days: float | None = Field(None, gt=0)
    served_sample: float = Field(0.1, ge=0, le=1)

    train_every_hours: float = Field(24, gt=0)
    train_minutes: float = Field(30, gt=0)
    train_events: int = Field(2_000_000, ge=1)
    train_vocabulary: int = Field(200_000, ge=1)
    gate_labels: int = Field(500, ge=1)
    gate_users: int = Field(20, ge=1)
    gate_tolerance: float = Field(0.02, ge=0)

    map_tiles_url: str = Field(
        "https://tile.openstreetmap.org/{z}/{x}/{y}.png", pattern=r"^https?://[^\s;,']+$"
    )
    map_tiles_credit: str = "© OpenStreetMap contributors"
    map_tiles_credit_url: str = "https://www.openstreetmap.org/copyright"
    map_shows_tiles: bool = False

    weather_provider: Literal["none", "openweathermap", "open-meteo", "file"] = "none"
    weather_key: SecretStr = SecretStr("")
    weather_url: str = ""
    weather_file: Path | None = None

    @model_validator(mode="after")
    def _default_to_the_homes_own_backend(self) -> Self:
        """So that `export --home` finds what `serve` keeps there. Any setting of servers wins."""
        given = self.model_fields_set
        is_chosen = any(name.startswith(("backend", "kafka_", "valkey_")) for name in given)
        if not is_chosen and self.log_file.exists():
            self.backend = "embedded"
        return self

    @model_validator(mode="after")
    def _require_what_the_provider_needs(self) -> Self:
        if self.weather_provider == "openweathermap" and not self.weather_key.get_secret_value():
            raise ValueError("the openweathermap provider needs WHERENEXT_WEATHER_KEY")
        if self.weather_provider == "file" and not self.weather_file:
            raise ValueError("the file provider needs WHERENEXT_WEATHER_FILE")
        return self

    @model_validator(mode="after")
    def _require_whole_authentication(self) -> Self:
        secret, keys = self.jwt_secret.get_secret_value(), self.service_key_list
        if any(len(key) < MIN_SECRET_LENGTH for key in (*keys, secret) if key):
            raise ValueError(
                f"WHERENEXT_SERVICE_KEYS and WHERENEXT_JWT_SECRET need {MIN_SECRET_LENGTH} "
                "characters each, such as `openssl rand -hex 32` prints"
            )
        checks = (secret or self.jwks_url, self.jwt_issuer, self.jwt_audience)
        if any(checks) and not (all(checks) and keys and not (secret and self.jwks_url)):
            raise ValueError(
                "users' tokens need WHERENEXT_JWT_ISSUER, WHERENEXT_JWT_AUDIENCE, "
                "WHERENEXT_SERVICE_KEYS, and one of WHERENEXT_JWT_SECRET and WHERENEXT_JWKS_URL"
            )
        jwks = urlsplit(self.jwks_url)
        if self.jwks_url and jwks.scheme != "https" and not is_loopback(jwks.hostname or ""):
            raise ValueError("WHERENEXT_JWKS_URL must start with https://")
        return self

    @model_validator(mode="after")
    def _refuse_security_that_would_be_ignored(self) -> Self:
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            raise ValueError("TLS needs both WHERENEXT_TLS_CERT_FILE and WHERENEXT_TLS_KEY_FILE")
        login = self.kafka_username, self.kafka_password.get_secret_value()
        if not all(login) if "SASL" in self.kafka_protocol else any(login):
            raise ValueError(
                "WHERENEXT_KAFKA_USERNAME and WHERENEXT_KAFKA_PASSWORD go together with "
                "a WHERENEXT_KAFKA_PROTOCOL of SASL_SSL or SASL_PLAINTEXT"
            )
        if (self.kafka_ca_file or self.kafka_cert_file) and "SSL" not in self.kafka_protocol:
            raise ValueError("Kafka's TLS files need a WHERENEXT_KAFKA_PROTOCOL of SSL or SASL_SSL")
        if self.valkey_ca_file and not self.valkey_has_tls:
            raise ValueError("WHERENEXT_VALKEY_CA_FILE needs a URL that starts with valkeys://")
        return self

    @property
    def service_key_list(self) -> list[str]:
        return self.service_keys.get_secret_value().replace(",", " ").split()

    @property
    def own_token(self) -> str:
        return self.token.get_secret_value() or next(iter(self.service_key_list), "")

    @property
    def valkey_has_tls(self) -> bool:
        return self.valkey_url.get_secret_value().startswith(("valkeys:", "rediss:"))

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    @property
    def models(self) -> str:
        return self.models_url or str(self.home / "models")

    @property
    def archive(self) -> str:
        return self.archive_url or str(self.home / "archive")

    @property
    def log_file(self) -> Path:
        """Embedded mode's."""
        return self.home / "log.sqlite"

    @property
    def store_file(self) -> Path:
        return self.home / "store.sqlite"

    @property
    def log_retention(self) -> int:
        return int(min(self.log_retention_days, self.retention_days or math.inf) * clock.DAY)

    def expired_through(self, now: int) -> int:
        return max(now - int(self.retention_days * clock.DAY), 0) if self.retention_days else 0

    def make_home(self) -> None:
        """The home holds people's movements, so it is the owner's alone, and never committed."""
        if not self.home.exists():
            self.home.mkdir(mode=0o700, parents=True)
            (self.home / ".gitignore").write_text("*\n")

    def environment(self) -> dict[str, str]:
        """Passes these settings on to a child process. An empty one hides an inherited value."""
        plain = {name: "" if value is None else value for name, value in self}
        return {
            f"WHERENEXT_{name.upper()}": (
                value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            )
            for name, value in plain.items()
        }
