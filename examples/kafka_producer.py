"""A backend writes to Kafka itself, with librdkafka. Arguments: the servers, the topic."""

import sys
from datetime import UTC, datetime

from confluent_kafka import Producer

from wherenext.v1.records_pb2 import Record

servers, topic = sys.argv[1:]
check_in = {"user_id": "ada", "place_id": "from-librdkafka", "event_time": datetime.now(UTC)}
producer = Producer({"bootstrap.servers": servers, "enable.idempotence": True})
failures = []
producer.produce(
    topic,
    Record(format_version=2, check_ins=[check_in]).SerializeToString(),
    key="ada",
    on_delivery=lambda error, _: error and failures.append(error),
)
sys.exit(producer.flush(30) or failures or 0)
