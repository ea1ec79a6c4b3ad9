"""Kafka and Valkey as production has them: with TLS and passwords, and as a cluster."""

import asyncio
import re
from contextlib import closing, contextmanager

import trustme
from cryptography.hazmat.primitives import serialization as forms
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from pydantic import SecretStr

from tests.support.builders import WITH_SECRET
from tests.support.valkey_servers import ValkeyServer, form_cluster
from wherenext.local.servers import Servers
from wherenext.process.supervisor import Processes, free_ports
from wherenext.settings import Settings
from wherenext.storage.log import kafka_config
from wherenext.storage.log.topics import create_topics

KAFKA_PASSWORD = "kafka-password-4711"
_PROTOCOLS = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
_AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"


@contextmanager
def secured_servers(home):
    """Yields settings for TLS everywhere, as a Kafka user who has no admin rights."""
    authority = trustme.CA()
    ca, other_ca, cert, key, both = (
        home / f"{n}.pem" for n in ("ca", "other", "cert", "key", "both")
    )
    issued = authority.issue_cert("127.0.0.1")
    for blob, path in (
        *((authority.cert_pem, ca), (trustme.CA().cert_pem, other_ca)),
        *((issued.cert_chain_pems[0], cert), (issued.private_key_pem, key)),
    ):
        blob.write_to_path(path)
    kafka_port, valkey_port = free_ports(2)
    with Processes(home / "servers") as processes:
        servers = Servers(Settings(home=home, scoring_workers=2, **WITH_SECRET), processes)
        both.write_bytes(_pkcs8(key) + cert.read_bytes())
        asyncio.run(
            servers.start_valkey(
                f"tls-port {valkey_port}\ntls-cert-file {cert}\ntls-key-file {key}\n"
                f"tls-auth-clients no\n"
            )
        )
        asyncio.run(
            servers.start_kafka(
                {
                    "listener.security.protocol.map": _PROTOCOLS,
                    "ssl.keystore.type": "PEM",
                    "ssl.keystore.location": both,
                    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
                    "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": _SCRAM,
                    "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                        "org.apache.kafka.common.security.plain.PlainLoginModule required "
                        f'user_app="{KAFKA_PASSWORD}";'
                    ),
                    "authorizer.class.name": _AUTHORIZER,
                    "super.users": "User:ANONYMOUS;User:admin",
                },
                f"SASL_SSL://127.0.0.1:{kafka_port}",
            )
        )
        create_topics(servers.settings)
        _grant_what_the_manual_lists(servers.settings)
        plain_url = servers.settings.valkey_url.get_secret_value()
        yield servers.settings.model_copy(
            update={"tls_cert_file": cert, "tls_key_file": key, "connect_ca_file": ca}
            | {"kafka_servers": f"127.0.0.1:{kafka_port}", "kafka_protocol": "SASL_SSL"}
            | {"kafka_username": "app", "kafka_password": SecretStr(KAFKA_PASSWORD)}
            | {"kafka_ca_file": ca, "valkey_ca_file": ca}
            | {
                "valkey_url": SecretStr(
                    re.sub(r"valkey(.*:)\d+", rf"valkeys\g<1>{valkey_port}", plain_url)
                )
            }
        )


def _pkcs8(path):
    key = forms.load_pem_private_key(path.read_bytes(), None)
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())


def _grant_what_the_manual_lists(settings):
    on_topics = ("READ", "WRITE", "DELETE", "DESCRIBE_CONFIGS")
    rights = [(ResourceType.TOPIC, name) for name in on_topics]
    acls = [
        ACL(
            "User:app",
            "*",
            ACLOperation[name],
            ACLPermissionType.ALLOW,
            ResourcePattern(kind, settings.prefix, ACLResourcePatternType.PREFIXED),
        )
        for kind, name in (*rights, (ResourceType.GROUP, "READ"))
    ]
    with closing(KafkaAdminClient(**kafka_config.client_options(settings))) as admin:
        admin.create_acls(acls)
        admin.alter_user_scram_credentials(
            [
                UserScramCredentialUpsertion(user, ScramMechanism.SCRAM_SHA_512, KAFKA_PASSWORD)
                for user in ("app", "admin")
            ]
        )


@contextmanager
def valkey_cluster_of_three(home):
    with Processes(home / "logs") as processes:
        nodes = [ValkeyServer(processes, home, is_cluster=True) for _ in range(3)]
        asyncio.run(form_cluster(nodes))
        yield nodes[0].settings()
