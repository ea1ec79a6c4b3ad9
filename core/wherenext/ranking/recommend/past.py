"""What a user's windows say, in the catalogue's rows."""

from typing import NamedTuple

import numpy as np

from wherenext.common.arrays import Ints
from wherenext.domain import unverified
from wherenext.domain.interactions import (
    DISMISS,
    INTERACTION_KINDS,
    kind_and_place,
    places_of_kind,
)
from wherenext.domain.visibility import opens
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.history import History
from wherenext.v1.state_pb2 import StoredWindow

_DISMISSAL = INTERACTION_KINDS.index(DISMISS)


class Interactions(NamedTuple):
    """A window's views, saves and requests for directions, newest first."""

    rows: Ints
    kinds: Ints  # indices of INTERACTION_KINDS
    times: Ints


NO_INTERACTIONS = Interactions(*np.zeros((3, 0), np.int64))


def place_history(window: StoredWindow, catalogue: Catalogue, until: int | None) -> History:
    """Leaves out visits to unpublished places, and to non-public ones that no visit opens."""
    own_row, subjects, moved = catalogue.rows.get, window.subjects[:], catalogue.moved
    rows = [own_row(subject, 0) for subject in subjects]
    if 0 in rows or (moved and not moved.keys().isdisjoint(rows)):
        times = np.frombuffer(window.subject_times, "<i8").tolist()
        opened = {
            catalogue.survivors.get(row, row)
            for row, time in zip(rows, times, strict=True)  # an unverified subject has row 0
            if opens(time, moved.get(row, 0))
        }
        rows = [catalogue.row_of(unverified.unmarked(subject)) for subject in subjects]
        rows = [
            row if is_public or row in opened else 0
            for row, is_public in zip(rows, catalogue.public[rows].tolist(), strict=True)
        ]
    return History.of_window(window, rows, until)


def place_interactions(
    window: StoredWindow, catalogue: Catalogue, history: History, until: int | None
) -> Interactions:
    """Only with places that are public, or that the user's check-ins open."""
    if not window.slots:
        return NO_INTERACTIONS
    kinds, place_ids = zip(*map(kind_and_place, window.subjects), strict=True)
    slots, times = np.frombuffer(window.slots, np.uint8), np.frombuffer(window.times, "<i8")
    rows = np.array(list(map(catalogue.row_of, place_ids)))[slots]
    numbers = np.array(list(map(INTERACTION_KINDS.index, kinds)))[slots]
    return usable_interactions(Interactions(rows, numbers, times), catalogue, history, until)


def usable_interactions(
    every: Interactions, catalogue: Catalogue, history: History, until: int | None = None
) -> Interactions:
    kept = catalogue.public[every.rows]
    if not kept.all():
        kept |= np.isin(every.rows, history.rows)
    kept &= every.kinds != _DISMISSAL
    if until is not None:
        kept &= every.times <= until
    return Interactions(*(column[kept] for column in every))


def older_visits(window: StoredWindow, catalogue: Catalogue, until: int | None = None) -> list[int]:
    """The places that the user has visited beyond those of their history. 0 for an unknown one."""
    subjects = window.older_subjects[:]
    if until is not None:
        subjects = subjects[np.count_nonzero(np.frombuffer(window.older_times, "<i8") > until) :]
    return catalogue.rows_of(map(unverified.unmarked, subjects))


def marked_rows(window: StoredWindow, catalogue: Catalogue, kind: str) -> list[int]:
    """The places that the user has saved, or dismissed, whether or not they may see them."""
    return catalogue.rows_of(places_of_kind(window.subjects[:] + window.older_subjects[:], kind))
