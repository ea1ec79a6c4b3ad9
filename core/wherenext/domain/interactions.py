"""What a user does with a place in the app. An interaction's subject is as in "save:cafe-1"."""

from collections.abc import Iterable

from wherenext.domain.unverified import MARK, unmarked

VIEW, SAVE, DIRECTIONS, DISMISS = INTERACTION_KINDS = ("view", "save", "directions", "dismiss")


def subject_of(kind: str, place_id: str) -> str:
    return f"{kind}:{place_id}"


def kind_and_place(subject: str) -> tuple[str, str]:
    kind, _, place_id = unmarked(subject).partition(":")
    return kind, place_id


def places_of_kind(subjects: Iterable[str], kind: str) -> list[str]:
    starts = subject_of(kind, ""), MARK + subject_of(kind, "")
    return [each.partition(":")[2] for each in subjects if each.startswith(starts)]
