"""Reads dead letters, and publishes again what can now be accepted."""

from collections.abc import AsyncIterator
from contextlib import suppress

from google.protobuf.message import DecodeError

from wherenext.common import clock
from wherenext.domain.kinds import Topic
from wherenext.errors import InvalidInput
from wherenext.storage.log import Log, read_all
from wherenext.storage.records import lists_of, pack, parse_dead_letter, parse_record
from wherenext.v1.records_pb2 import DeadLetter, Record


async def read_letters(log: Log, reason: str = "") -> AsyncIterator[tuple[int, DeadLetter]]:
    """Each once, with the time when the log took its record."""
    seen = set()
    async for consumed in read_all(log, Topic.DEAD_LETTERS):
        with suppress(DecodeError):
            letter = parse_dead_letter(consumed.value)
            source = letter.topic, letter.partition, letter.offset
            if reason in letter.reason and source not in seen:
                seen.add(source)
                yield clock.micros(letter.log_time) or consumed.time, letter


async def replay_letters(log: Log, reason: str = "") -> tuple[int, int]:
    """Returns how many items it published, and how many letters hold some that it could not.

    Each goes to its proper topic and keeps its time of receipt, so a later deletion still drops it.
    """
    replayed = refused = 0
    async for time, letter in read_letters(log, reason):
        record = Record()
        with suppress(InvalidInput):
            record = parse_record(letter.value)
        received = min(clock.micros(record.receive_time) or time, time)
        offered = accepted = 0
        for kind, items in lists_of(record):
            passing = []
            for item in items:
                with suppress(InvalidInput):
                    kind.check(item, received)
                    passing.append(item)
            await log.append(pack(kind, None, passing, received, record.claimed))
            offered += len(items)
            accepted += len(passing)
        replayed, refused = replayed + accepted, refused + (not 0 < offered == accepted)
    return replayed, refused
