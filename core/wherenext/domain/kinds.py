"""Every kind of item that the log holds, declared once.

The gateway, the feature service, the archive, erasure and export all work from these tables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from wherenext.domain import validation
from wherenext.domain.events import Event
from wherenext.domain.keys import (
    CHECK_INS_PREFIX,
    INTERACTIONS_PREFIX,
    QUERIES_PREFIX,
)
from wherenext.domain.subjects import INTERACTION, PHRASE, PLACE, Subject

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
    task: TaskName  # which learns from it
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
INTERACTIONS = EventKind(
    "interactions",
    Topic.EVENTS,
    validation.check_interaction,
    code=2,
    window_prefix=INTERACTIONS_PREFIX,
    subject=INTERACTION,
    task="recommend",
    to_event=Event.of_interaction,
    to_item=Event.as_interaction,
)
PLACES = ItemKind("places", Topic.PLACES, validation.check_place)
WEATHER = ItemKind("weather", Topic.WEATHER, validation.check_observation)
DELETIONS = ItemKind("deletions", Topic.DELETIONS, validation.check_user_hash)
DATE_CUTOFFS = ItemKind("date_cutoffs", Topic.DELETIONS, validation.check_date_cutoff)
EVENT_DELETIONS = ItemKind("event_deletions", Topic.EVENTS, validation.check_event_deletion)
USER_MERGES = ItemKind("user_merges", Topic.DELETIONS, validation.check_user_merge)
PLACE_DELETIONS = ItemKind("place_deletions", Topic.DELETIONS, validation.check_place_deletion)
BANS = ItemKind("bans", Topic.DELETIONS, validation.check_ban)
ERASURES = ItemKind("erasures", Topic.EVENTS, validation.check_erasure)
SERVED = ItemKind("served", Topic.SERVED, validation.check_served)

EVENT_KINDS = (CHECK_INS, QUERIES, INTERACTIONS)
_REMOVALS = (DELETIONS, DATE_CUTOFFS, EVENT_DELETIONS, USER_MERGES, PLACE_DELETIONS, BANS, ERASURES)
KINDS = {kind.name: kind for kind in (*EVENT_KINDS, PLACES, WEATHER, *_REMOVALS, SERVED)}
KIND_OF_CODE = {kind.code: kind for kind in EVENT_KINDS}
KIND_OF_TASK: dict[TaskName, EventKind] = {
    "recommend": CHECK_INS,
    "suggest": QUERIES,
}  # it predicts
