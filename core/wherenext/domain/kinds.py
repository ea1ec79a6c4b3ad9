"""Every kind of item that the log holds, declared once.

The gateway, the feature service, the archive, erasure and export all work from these tables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from wherenext.domain import unverified, validation
from wherenext.domain.keys import CHECK_INS_PREFIX, PHRASE_PREFIX, PLACE_PREFIX, QUERIES_PREFIX
from wherenext.domain.phrases import counted_under_query, folded_query
from wherenext.domain.places import counted_under_place
from wherenext.domain.window import Event

TaskName = Literal["recommend", "suggest"]


class Topic(StrEnum):
    EVENTS = "events"
    PLACES = "places"
    WEATHER = "weather"
    DELETIONS = "deletions"
    SERVED = "served"
    DEAD_LETTERS = "dead-letters"


INPUT_TOPICS = (Topic.EVENTS, Topic.PLACES, Topic.WEATHER, Topic.DELETIONS)  # the feature service's


@dataclass(frozen=True, eq=False)
class Subject:
    """What an event is about: a place or a phrase. Each has a count of its distinct users."""

    count_prefix: bytes  # of the store's keys that hold those counts
    counted_under: Callable[[str], dict[bytes, str]]  # an event's subject: texts, by those keys
    item_id: Callable[[str], str]  # an event's subject, as a served list names it


PLACE = Subject(PLACE_PREFIX, counted_under_place, unverified.unmarked)
PHRASE = Subject(PHRASE_PREFIX, counted_under_query, folded_query)


@dataclass(frozen=True, eq=False)
class ItemKind:
    name: str  # of its list in a Record, and in a PublishRequest if it can be published
    topic: Topic
    check: Callable[[Any, int], None]  # takes an item and the time of its receipt


@dataclass(frozen=True, eq=False)
class EventKind(ItemKind):
    """Something that a user does. Each user has a window for each kind."""

    code: int  # stands for the kind in the archive and in served lists
    window_prefix: bytes
    subject: Subject
    task: TaskName  # which predicts the next one
    to_event: Callable[[Any, int], Event]  # takes an item and the time of its receipt
    to_item: Callable[[Event, str], Any]  # takes an event and its user's id

    def window_key(self, user_hash: bytes) -> bytes:
        return self.window_prefix + user_hash


CHECK_INS = EventKind(
    "check_ins",
    Topic.EVENTS,
    validation.check_check_in,
    code=0,
    window_prefix=CHECK_INS_PREFIX,
    subject=PLACE,
    task="recommend",
    to_event=Event.of_check_in,
    to_item=Event.as_check_in,
)
QUERIES = EventKind(
    "queries",
    Topic.EVENTS,
    validation.check_query,
    code=1,
    window_prefix=QUERIES_PREFIX,
    subject=PHRASE,
    task="suggest",
    to_event=Event.of_query,
    to_item=Event.as_query,
)
PLACES = ItemKind("places", Topic.PLACES, validation.check_place)
WEATHER = ItemKind("weather", Topic.WEATHER, validation.check_observation)
DELETIONS = ItemKind("deletions", Topic.DELETIONS, validation.check_user_hash)
DATE_CUTOFFS = ItemKind("date_cutoffs", Topic.DELETIONS, validation.check_date_cutoff)
PLACE_DELETIONS = ItemKind("place_deletions", Topic.DELETIONS, validation.check_place_deletion)
BANS = ItemKind("bans", Topic.DELETIONS, validation.check_ban)
ERASURES = ItemKind("erasures", Topic.EVENTS, validation.check_erasure)
SERVED = ItemKind("served", Topic.SERVED, validation.check_served)

EVENT_KINDS = (CHECK_INS, QUERIES)
_OTHER_KINDS = (PLACES, WEATHER, DELETIONS, DATE_CUTOFFS, PLACE_DELETIONS, BANS, ERASURES, SERVED)
KINDS = {kind.name: kind for kind in (*EVENT_KINDS, *_OTHER_KINDS)}
KIND_OF_CODE = {kind.code: kind for kind in EVENT_KINDS}
KIND_OF_TASK = {kind.task: kind for kind in EVENT_KINDS}
