"""Creates and checks the topics. Creating them is all that needs admin rights."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient
from kafka.admin import ConfigFilterType, ConfigResource
from kafka.errors import KafkaError, TopicAuthorizationFailedError

from wherenext.domain.kinds import Topic
from wherenext.errors import Unavailable
from wherenext.settings import Settings
from wherenext.storage.log.kafka_client import open_client
from wherenext.storage.log.kafka_config import topic_name
from wherenext.storage.log.kafka_errors import refusal
from wherenext.storage.log.kafka_offsets import find_topics

# These hold people's movements, and the broker expires them.
_EXPIRING = (Topic.EVENTS, Topic.SERVED, Topic.DEAD_LETTERS)
# A replay needs these whole, so only the archiver deletes from them. Updates of places are
# partial, so that topic cannot be compacted either.
KEPT_UNTIL_ARCHIVED = (Topic.PLACES, Topic.WEATHER)
_SEGMENT_MS = 12 * 3600 * 1000  # Kafka deletes only closed segments


def create_topics(settings: Settings) -> None:
    """Creates the missing ones, with the cluster's default replication, and corrects the rest."""
    with _admin(settings, "Create, Alter, AlterConfigs and DescribeConfigs") as admin:
        existing = _partitions_found(admin, settings)
        for topic in Topic:
            name, configs = topic_name(settings, topic), _configs(settings, topic)
            wanted = _partitions(settings, topic)
            if name not in existing:
                layout = {"num_partitions": wanted, "configs": configs}
                admin.create_topics({name: layout}, wait_for_metadata=True)
                continue
            outcome = admin.alter_configs([ConfigResource("TOPIC", name, configs)])
            if outcome["topic"][name] != "OK":  # it reports a refusal, and does not raise
                raise Unavailable(f"could not configure {name}: {outcome['topic'][name]}")
            if existing[name] < wanted:
                admin.create_partitions({name: wanted})


def topic_problems(settings: Settings) -> list[str]:
    problems = []
    with _admin(settings, "DescribeConfigs and Read") as admin:
        existing = _partitions_found(admin, settings)
        for topic in Topic:
            name, configs = topic_name(settings, topic), _configs(settings, topic)
            if name not in existing:
                problems.append(f"{name} is missing")
                continue
            found, wanted = existing[name], _partitions(settings, topic)
            if found < wanted:
                problems.append(f"{name} has {found} partitions, and needs {wanted}")
            problems += (
                f"{name} has {key}={value}, and needs {configs[key]}"
                for key, value in configs_found(admin, name, list(configs)).items()
                if value != configs[key]
            )
    return problems


def configs_found(admin: Any, name: str, keys: list[str]) -> dict[str, str]:
    asked = ConfigResource("TOPIC", name, keys)
    described = admin.describe_configs([asked], config_filter=ConfigFilterType.ALL)
    if not (found := described["topic"][name]):  # kafka-python drops the error's code
        raise TopicAuthorizationFailedError(name)
    return {key: found[key]["value"] for key in keys}


@contextmanager
def _admin(settings: Settings, rights: str) -> Iterator[Any]:
    try:
        with closing(open_client(KafkaAdminClient, settings)) as admin:
            yield admin
    except KafkaError as error:
        cause = refusal(error, settings, rights) or error
        raise Unavailable(f"could not reach Kafka's topics: {cause}") from error


def _partitions(settings: Settings, topic: Topic) -> int:
    return settings.partitions if topic == Topic.EVENTS else 1


def _partitions_found(admin: Any, settings: Settings) -> dict[str, int]:
    found = find_topics(admin, [topic_name(settings, topic) for topic in Topic])
    return {name: len(topic["partitions"]) for name, topic in found.items()}


def _configs(settings: Settings, topic: Topic) -> dict[str, str]:
    configs = {
        "cleanup.policy": "delete",
        "message.timestamp.type": "LogAppendTime",  # it stands in for a record's receive_time
        "retention.ms": "-1",
        "retention.bytes": "-1",
    }
    if topic in _EXPIRING:
        configs["retention.ms"] = str(settings.log_retention // 1000)
    if topic in _EXPIRING + KEPT_UNTIL_ARCHIVED:
        configs["segment.ms"] = str(_SEGMENT_MS)
    return configs
