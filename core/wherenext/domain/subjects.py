"""What an event is about, and the rules that differ with that."""

from collections.abc import Callable
from dataclasses import dataclass

from wherenext.domain.interactions import DISMISS, SAVE, kind_and_place
from wherenext.domain.keys import PHRASE_PREFIX, PLACE_PREFIX
from wherenext.domain.phrases import counted_under_query, folded_query
from wherenext.domain.places import counted_under_place
from wherenext.domain.unverified import is_verified, unmarked


@dataclass(frozen=True, eq=False)
class Subject:
    """Each function takes an event's subject."""

    count_prefix: bytes  # of the store's keys that hold its counts of distinct users
    crowds: tuple[str, ...]  # the fields of those values that hold them
    crowd: Callable[[str], str | None]  # the one that it adds to
    counted_under: Callable[[str], dict[bytes, str]]  # texts, by those keys
    item_id: Callable[[str], str]  # as a served list names it
    deleted_as: Callable[[str], str]  # the same for all the subjects that are deleted together
    # A window keeps the latest subjects of each group long after their events. None is no group.
    lasting_group: Callable[[str], object]


def _lasting_interaction(subject: str) -> str | None:
    return subject.partition(":")[0] if kind_and_place(subject)[0] in (SAVE, DISMISS) else None


PLACE = Subject(
    PLACE_PREFIX,
    crowds=("crowd", "unverified_crowd"),
    crowd=lambda subject: "crowd" if is_verified(subject) else "unverified_crowd",
    counted_under=counted_under_place,
    item_id=unmarked,
    deleted_as=unmarked,
    lasting_group=is_verified,
)
PHRASE = Subject(
    PHRASE_PREFIX,
    crowds=("crowd",),
    crowd=lambda subject: "crowd" if is_verified(subject) else None,
    counted_under=counted_under_query,
    item_id=folded_query,
    deleted_as=lambda subject: folded_query(subject) or unmarked(subject),  # an emoji folds to ""
    lasting_group=lambda _: None,
)
INTERACTION = Subject(
    PLACE_PREFIX,
    crowds=("interest_crowd",),
    crowd=lambda subject: None if kind_and_place(subject)[0] == DISMISS else "interest_crowd",
    counted_under=lambda subject: counted_under_place(kind_and_place(subject)[1]),
    item_id=lambda subject: kind_and_place(subject)[1],
    deleted_as=unmarked,
    lasting_group=_lasting_interaction,
)
