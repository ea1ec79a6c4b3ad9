"""What other people do to a Kafka cluster: transactions, commits and grants."""

from contextlib import closing, contextmanager

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
)

from wherenext.storage.log import read_all
from wherenext.storage.log.kafka_config import client_options, features_group, topic_name


def admin_of(settings):
    return closing(KafkaAdminClient(**client_options(settings)))


def commit_as_the_features_group(settings, topic, offset):
    options = client_options(settings) | {"group_id": features_group(settings)}
    with closing(KafkaConsumer(**options, enable_auto_commit=False)) as consumer:
        partition = TopicPartition(topic_name(settings, topic), 0)
        consumer.commit({partition: OffsetAndMetadata(offset, "", -1)})


@contextmanager
def transactional_producer(settings):
    """Yields it with a function that opens a transaction and writes records in it."""

    def begin(records):
        producer.begin_transaction()
        for topic, key, value in records:
            producer.send(topic_name(settings, topic), value, key)
        producer.flush()

    options = client_options(settings) | {"transactional_id": settings.prefix}
    with closing(KafkaProducer(**options)) as producer:
        producer.init_transactions()
        yield producer, begin


def grant(admin, user, kind, prefix, right):
    names = ResourcePattern(kind, prefix, ACLResourcePatternType.PREFIXED)
    admin.create_acls(
        [ACL(f"User:{user}", "*", ACLOperation[right], ACLPermissionType.ALLOW, names)]
    )


async def values_in(log, topic):
    return sorted([record.value async for record in read_all(log, topic)])
