"""Asks the brokers where partitions start and end.

The admin client looks up the leaders for each question. The consumer's like-named calls would keep
asking a former leader.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from kafka import TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import LeaderNotAvailableError, UnknownTopicOrPartitionError, for_code

from wherenext.errors import Unavailable

_NEW_LEADER_WAIT_MS = 1000


def find_topics(admin: Any, names: Sequence[str]) -> dict[str, Any]:
    """Kafka's description of each that exists, by name."""
    found = {}
    for topic in admin.describe_topics(names):
        if not (code := topic["error_code"]):
            found[topic["name"]] = topic
        elif code != UnknownTopicOrPartitionError.errno:
            raise for_code(code)(topic["name"])
    return found


def require_topics(admin: Any, names: Sequence[str]) -> list[Any]:
    found = find_topics(admin, names)
    if missing := [name for name in names if name not in found]:
        raise Unavailable(f"Kafka has no topic {missing[0]}: run `wherenext topics`")
    return [found[name] for name in names]


def spans_of(admin: Any, topics: Iterable[Any]) -> dict[Any, range]:
    """Each ends where the first open transaction starts, if there is one."""
    leaders = {
        TopicPartition(topic["name"], partition["partition_index"]): partition["leader_id"]
        for topic in topics
        for partition in topic["partitions"]
    }
    if min(leaders.values()) < 0:
        raise LeaderNotAvailableError
    partitions = sorted(leaders)
    starts = _offsets(admin, partitions, OffsetSpec.EARLIEST)
    stops = _offsets(admin, partitions, OffsetSpec.LATEST)
    return {partition: range(starts[partition], stops[partition]) for partition in partitions}


def first_offsets_after(admin: Any, spans: dict[Any, range], time: int) -> dict[Any, int]:
    found = _offsets(admin, spans, max(time // 1000 + 1, 0))  # Kafka finds this time or later
    return {
        partition: span.stop if found[partition] < 0 else min(found[partition], span.stop)
        for partition, span in spans.items()
    }


def committed_offsets(admin: Any, group: str) -> dict[Any, int]:
    found = admin.list_group_offsets(group)[group]
    return {partition: max(committed.offset, 0) for partition, committed in found.items()}


def _offsets(admin: Any, partitions: Iterable[Any], position: int) -> dict[Any, int]:
    asked = dict.fromkeys(partitions, position)
    found = admin.list_partition_offsets(asked, "read_committed", _NEW_LEADER_WAIT_MS)
    return {partition: each.offset for partition, each in found.items()}
