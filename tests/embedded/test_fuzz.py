"""Seeded, bounded fuzzing of our decoders and request checks. Only our own errors may come out."""

import asyncio
import json
import os
import random
from contextlib import suppress

import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError

from tests.support.builders import (
    MADRID,
    NOW,
    WITH_SECRET,
    at,
    check_in,
    interaction,
    nothing,
    place,
    query,
    token_of,
)
from wherenext.domain.kinds import CHECK_INS, INPUT_TOPICS, KINDS
from wherenext.errors import InvalidInput, NotFound, Unauthenticated
from wherenext.features.processor import EventProcessor
from wherenext.gateway import json_codec
from wherenext.settings import Settings
from wherenext.storage.archive_tables import SCHEMAS, as_batch, as_table
from wherenext.storage.dead_letters import replay_letters
from wherenext.storage.log import ConsumedRecord
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.records import unpack
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.transport.access.auth import Authenticator
from wherenext.transport.api import METHODS
from wherenext.v1.records_pb2 import Record

ROUNDS = int(os.environ.get("WHERENEXT_FUZZ_ROUNDS", 300))
TEXTS = [
    "",
    " ",
    "\0",
    "\0a",
    "a\0",
    "user-1",
    "user-2",
    "Rain",
    "walking",
    "Gym",
    "save",
    "view:c",
    "c",
    "co ",
    "İ",
    "ﷺ" * 200,
]
TEXTS += [
    "x" * 128,
    "x" * 257,
    "\U0010ffff",
    "../..",
    "%",
    "'",
    "\u0301",
    "{catalogue}",
    "cofee sh",
]
FLOATS = [
    0,
    -0.0,
    40.4,
    -3.7,
    90,
    -90,
    180,
    -180,
    1e-320,
    1e308,
    float("nan"),
    float("inf"),
    -1,
    5000,
]
WHOLE = [
    0,
    1,
    1,
    2,
    10,
    100,
    -1,
    2**31 - 1,
    NOW // 10**6,
    NOW // 10**6,
    4_102_444_799,
    2**63 - 1,
    -(2**63),
]
JSON_VALUES = [
    None,
    True,
    1e400,
    -1,
    2**70,
    "",
    "NaN",
    "\ud800",
    [],
    [None],
    [[]],
    {},
    {"a": {}},
    "9999-12-31T23:59:59Z",
]


def filled(message, chance):
    """Mostly plausible, so that much of it gets past the first check."""
    for field in message.DESCRIPTOR.fields:
        for _ in range(chance.choice((0, 1, 3) if field.is_repeated else (0, 1, 1))):
            held = getattr(message, field.name)
            if field.message_type and field.message_type.GetOptions().map_entry:
                key, value = (chance.choice(_values_of(f)) for f in field.message_type.fields)
                held[key] = value
                continue
            if field.message_type:
                part = held.add() if field.is_repeated else held
                usual = {"Timestamp": at(chance.randrange(99)), "Location": MADRID}.get(
                    field.message_type.name
                )
                part.CopyFrom(usual) if usual and chance.random() < 0.8 else filled(part, chance)
                continue
            value = chance.choice(_values_of(field))
            with suppress(ValueError):  # out of the field's range
                held.append(value) if field.is_repeated else setattr(message, field.name, value)
    if hasattr(message, "user_id") and chance.random() < 0.7:
        message.user_id = f"user-{chance.randrange(1, 5)}"
    return message


def _values_of(field):
    return {
        FieldDescriptor.TYPE_STRING: TEXTS,
        FieldDescriptor.TYPE_BYTES: [
            b"",
            b"s" * 8,
            b"u" * 16,
            b"v" * 16,
            b"{catalogue}p:",
            b"{catalogue}q:\xff",
        ],
        FieldDescriptor.TYPE_DOUBLE: FLOATS,
        FieldDescriptor.TYPE_BOOL: [False, True],
    }.get(field.type, WHOLE)


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice((0, 0, 1, 3))):
        start = chance.randrange(len(data) + 1)
        data[start : start + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
    return bytes(data)


async def test_no_request_crashes_a_service(served):
    chance, answered = random.Random(0), 0
    for _ in range(ROUNDS):
        for method in METHODS:
            request = filled(METHODS[method].request_type(), chance)
            if method == "DeleteUser" and chance.random() < 0.95:
                continue
            with suppress(DecodeError, InvalidInput, NotFound):
                request = type(request).FromString(mutated(request.SerializeToString(), chance))
                response = await served.call(method, **{f.name: v for f, v in request.ListFields()})
                json.dumps(MessageToDict(response), allow_nan=False)
                assert "NaN" not in str(response) and " nan\n" not in str(response), request
                answered += 1
    await served.settle()
    assert answered > ROUNDS and len((await served.recommend("user-9")).places) == 10


@pytest.mark.filterwarnings("ignore:Bool value")
def test_no_json_body_crashes_the_gateway():
    chance, parsed = random.Random(0), 0

    def spoilt(value):
        if chance.random() < 0.08:
            return chance.choice(JSON_VALUES)
        if isinstance(value, dict):
            return {key: spoilt(each) for key, each in value.items()}
        return list(map(spoilt, value)) if isinstance(value, list) else value

    for _ in range(10 * ROUNDS):
        method, fields = chance.choice(list(METHODS.values())), {}
        with suppress(Exception):  # some messages have no JSON form
            fields = MessageToDict(filled(method.request_type(), chance))
        with suppress(InvalidInput):
            body = mutated(json.dumps(spoilt(fields)).encode(), chance)
            message, malformed = asyncio.run(json_codec.parse(json_codec.read_object(body), method))
            message.SerializeToString(), "".join(malformed.values()).encode()
            parsed += 1
    assert ROUNDS < parsed < 10 * ROUNDS


async def test_no_record_stops_the_feature_service_or_the_archive(tmp_path):
    chance, batch = random.Random(0), []
    good = {"check_ins": check_in("ada", "p"), "queries": query("ada", "q"), "places": place("p")}
    good["interactions"] = interaction("ada", "view", "p")
    for offset in range(10 * ROUNDS):
        name, record = chance.choice(list(KINDS)), Record(claimed=chance.random() < 0.3)
        for _ in range(3):
            item = getattr(record, name).add()
            item.MergeFrom(good.get(name, item.__class__()))
            item.MergeFrom(filled(item.__class__(), chance))
        topic = KINDS[name].topic if chance.random() < 0.9 else chance.choice(INPUT_TOPICS)
        batch.append(
            ConsumedRecord(
                topic, 0, offset, NOW + 10**10, mutated(record.SerializeToString(), chance)
            )
        )
    log, store = SqliteLog(tmp_path / "log"), SqliteStore(tmp_path / "store")
    features = EventProcessor(store, log, list)
    await features.process(batch, nothing)
    decoded = unpack(batch)
    for topic in SCHEMAS:
        await features.write(as_batch(topic, as_table(topic, decoded)))
    assert decoded.events[CHECK_INS] and decoded.places and decoded.dead_letters
    assert (await replay_letters(log))[1] > 0
    await log.aclose()
    await store.aclose()


async def test_no_header_crashes_or_passes_the_token_check():
    chance, authenticator, token = (
        random.Random(0),
        Authenticator(Settings(**WITH_SECRET)),
        token_of("ada"),
    )
    for _ in range(10 * ROUNDS):
        spoilt = mutated(token[:-2].encode(), chance).decode(errors="surrogateescape") + token[-2:]
        if spoilt != token:
            with pytest.raises(Unauthenticated):
                await authenticator.user_of(f"Bearer {spoilt}")
