"""The archive's files, which are known by their names alone.

    FORMAT                                          the format version that was last written
    v1/TOPIC/PARTITION-LAST_OFFSET-NEWEST.parquet   a part, copied from the log
    v1/TOPIC/merged-FIRST-LAST-TOKEN.parquet        a segment, merged from parts
    v1/gaps/TOPIC-PARTITION-FIRST-LAST              offsets that were gone before they were read

The parts' names are the only record of progress, so a file and its checkpoint cannot disagree. A
row may be in several files, which changes nothing: each topic is a set.
"""

import re
from typing import NamedTuple

from wherenext.domain.kinds import Topic

ROOT = "v1"  # the version of the files' names, which a migration does not change


class Part(NamedTuple):
    """Once it is merged it is deleted or, if it is its partition's latest, left empty."""

    topic: Topic
    partition: int
    last_offset: int
    newest: int  # the latest time at which the log took a record up to that offset

    @property
    def name(self) -> str:
        return f"{ROOT}/{self.topic}/{self.partition}-{self.last_offset:015}-{self.newest}.parquet"


class Segment(NamedTuple):
    topic: Topic
    first: int  # the times of its oldest and newest rows
    last: int
    token: str  # random, so that a name is never used again

    @property
    def name(self) -> str:
        return f"{ROOT}/{self.topic}/merged-{self.first}-{self.last}-{self.token}.parquet"


File = Part | Segment


class Gap(NamedTuple):
    topic: str
    partition: int
    first: int
    last: int

    @property
    def name(self) -> str:
        return "{}/gaps/{}-{}-{}-{}".format(ROOT, *self)

    def __str__(self) -> str:
        return "{} partition {}, offsets {} to {}".format(*self)


def file_named(topic: Topic, name: str) -> File | None:
    """None for a file that is not ours, or that is still being written."""
    if found := re.search(r"/(\d+)-(\d{15})-(\d+)\.parquet$", name):
        return Part(topic, *map(int, found.groups()))
    if found := re.search(r"/merged-(\d+)-(\d+)-(\w+)\.parquet$", name):
        return Segment(topic, int(found[1]), int(found[2]), found[3])
    return None


def gap_named(name: str) -> Gap | None:
    found = re.search(r"/(\w+)-(\d+)-(\d+)-(\d+)$", name)
    return found and Gap(found[1], *map(int, found.groups()[1:]))
