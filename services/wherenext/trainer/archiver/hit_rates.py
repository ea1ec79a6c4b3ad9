"""How often a user's next check-in or query was in the last list that they were served."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pyarrow as pa
from pyarrow import compute

from wherenext.common import clock
from wherenext.domain.kinds import KIND_OF_CODE, Topic
from wherenext.storage.archive import Archive
from wherenext.storage.archive_files import File, Part

PERIOD = 7 * clock.DAY
_LIST_LASTS = clock.DAY
_MAX_LISTS = 1_000_000


def hit_rates(archive: Archive, now: int) -> list[dict[str, Any]]:
    """By task and version, over the last seven days."""
    # By user and kind: (time, 1, list) and (time, 0, event). At equal times the event sorts
    # first, so it does not count as following the list.
    timelines: dict[tuple[bytes, int], set[tuple[int, int, Any]]] = defaultdict(set)
    since, lists = now - PERIOD, 0
    for table in _recent(archive, Topic.SERVED, since):
        for row in table.to_pylist():
            shown = row["version"], tuple(row["items"])
            timelines[row["user_hash"], row["kind"]].add((row["time"], 1, shown))
        if (lists := lists + len(table)) >= _MAX_LISTS:
            break
    users = pa.array({user for user, _ in timelines}, pa.binary(16))
    for table in _recent(archive, Topic.EVENTS, since) if timelines else ():
        for row in table.filter(compute.is_in(table["user_hash"], users)).to_pylist():
            subject = KIND_OF_CODE[row["kind"]].subject.item_id(row["subject"])
            timelines[row["user_hash"], row["kind"]].add((row["time"], 0, subject))

    followed: Counter[tuple[str, str]] = Counter()
    hits: Counter[tuple[str, str]] = Counter()
    for (_, code), timeline in timelines.items():
        for (served, is_list, shown), (time, then_list, subject) in pairwise(sorted(timeline)):
            if is_list and not then_list and time - served <= _LIST_LASTS:
                key = KIND_OF_CODE[code].task, shown[0]
                followed[key] += 1
                hits[key] += subject in shown[1]
    return [
        {"task": task, "version": version, "followed": count, "hits": hits[task, version]}
        for (task, version), count in sorted(followed.items())
    ]


def _recent(archive: Archive, topic: Topic, since: int) -> Iterator[pa.Table]:
    def is_recent(file: File) -> bool:
        return (file.newest if isinstance(file, Part) else file.last) >= since - clock.HOUR

    for _, table in archive.tables(topic, is_wanted=is_recent):
        yield table.filter(compute.field("time") >= since)
