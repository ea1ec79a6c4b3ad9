"""What ranking places and ranking phrases have in common.

Shapes: B requests, N events, S own items, C candidates, P items, d the width of an item's
vector. G is 1 where the requests share their candidates, and B where each has its own.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from wherenext.common.arrays import Array, Bools, Floats, Ints

REFUSED = -1e9  # the score of a choice that is not allowed
_ENCODED_AT_ONCE = 8192  # ONNX Runtime keeps the memory of its largest run
LONGEST_LIST = 100
EVERYTHING = 2**30  # as a limit: every choice and its score, in any order
AVERAGE_PRIOR = 0.5  # the visitors that a place of average prominence is taken to start with
FAR_KM = 110  # from here on, every model takes places to be equally far: see travel_penalty


class Items:
    """Places or phrases, in columns. An item keeps its row; row 0 is padding, never shown."""

    # The attributes that have an entry for each row. They grow by doubling, filled with zeros.
    _columns: ClassVar[tuple[str, ...]] = ("shown", "public", "revisions")

    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self.shown = np.zeros(1, bool)  # visible to those who have it in their own past
        self.public = np.zeros(1, bool)  # visible to strangers
        # Readers that derive something from the rows compare these with what they last saw.
        self.revision = 0
        self.revisions = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return len(self.rows) + 1

    def changed_since(self, revision: int) -> Ints:
        return np.flatnonzero(self.revisions > revision)

    def _touch(self, rows: int | Ints) -> None:
        self.revision += 1
        self.revisions[rows] = self.revision

    def _add_row(self, name: str) -> int:
        row = self.rows[name] = len(self)
        if row == len(self.public):
            for attribute in self._columns:
                column = getattr(self, attribute)
                setattr(self, attribute, np.concatenate([column, np.zeros_like(column)]))
        return row


class Network(Protocol):
    """A model in torch or in ONNX Runtime. Its inputs are its task's."""

    reads_crowd: bool = False  # it takes CrowdChoices

    def encode(self, features: Any) -> Floats:
        """One vector for each item: (P, d)."""

    def top(self, context: Any, choices: Any, k: int) -> tuple[Floats, Ints]:
        """The k best choices, best first: log-probabilities and columns, each (B, k)."""

    def scores(self, context: Any, choices: Any) -> Floats:
        """Every choice's log-probability: (B, S + C)."""
        ordered, columns = self.top(context, choices, choices.allowed.shape[1])
        scores = np.empty_like(ordered)
        np.put_along_axis(scores, columns, ordered, 1)
        return scores

    def take(self, name: str, table: Array, revision: int, rows: Ints) -> Any:
        """Rows (G, C) of a table of the items, for `top`. `revision` changes with the table."""
        if len(rows) == 1 and np.array_equal(rows[0], np.arange(rows.size)):
            return table[None, : rows.size]  # all of them, so nothing is copied
        return table.take(rows, axis=0)


class Vectors:
    """A network's vector for each item, encoded again whenever the item changes."""

    def __init__(self, network: Network, items: Items, features: Callable[[Ints], Any]) -> None:
        self._network, self._items, self._features = network, items, features
        self._vectors = network.encode(features(np.zeros(1, np.int64)))
        self._revision = 0

    def current(self) -> Floats:
        items = self._items
        if self._revision != items.revision:
            if missing := len(items.public) - len(self._vectors):
                self._vectors = np.pad(self._vectors, ((0, missing), (0, 0)))
            changed = items.changed_since(self._revision)
            for start in range(0, len(changed), _ENCODED_AT_ONCE):
                rows = changed[start : start + _ENCODED_AT_ONCE]
                self._vectors[rows] = self._network.encode(self._features(rows))
            self._revision = items.revision
        return self._vectors

    def take(self, rows: Ints) -> Any:
        """For `top`, on the network's device."""
        return self._network.take("vectors", self.current(), self._revision, rows)

    def of_choices(self, own_rows: Ints, candidates: Ints) -> dict[str, Any]:
        return {"own_vector": self.take(own_rows), "candidate_vector": self.take(candidates)}


class Ranking(NamedTuple):
    """Line i answers request i. Row 0, scored about REFUSED, fills a line that is short."""

    rows: Ints  # (B, k)
    log_scores: Floats  # (B, k)
    columns: Ints  # (B, k) among the own items, then the candidates
    context: Any


Input_contra = TypeVar("Input_contra", contravariant=True)


class Ranker(Protocol[Input_contra]):
    """One task's way to rank the live catalogue: with a network, or as its fallback."""

    def rank(self, requests: Sequence[Input_contra]) -> Ranking: ...


def rank(network: Network, context: Any, choices: Any, candidates: Ints, limit: int) -> Ranking:
    if limit == EVERYTHING:
        own = context.own_row.shape[1]
        rows = np.empty(choices.allowed.shape, np.int32)
        rows[:, :own], rows[:, own:] = context.own_row, candidates
        rows *= choices.allowed
        return unordered(rows, network.scores(context, choices), context)
    log_scores, columns = network.top(context, choices, min(limit, choices.allowed.shape[1]))
    line, own = np.arange(len(columns))[:, None], context.own_row.shape[1]
    chosen = np.where(
        columns < own,
        context.own_row[line, np.minimum(columns, own - 1)],
        candidates[line % len(candidates), np.maximum(columns - own, 0)],
    )
    return Ranking(chosen * choices.allowed[line, columns], log_scores, columns, context)


def unordered(rows: Ints, log_scores: Floats, context: Any) -> Ranking:
    return Ranking(rows, log_scores, np.broadcast_to(np.arange(rows.shape[1]), rows.shape), context)


def pad_rows(lines: Sequence[Ints], padding: int = 0) -> Ints:
    """Padded on the left, which keeps lines of rows ascending."""
    stacked = np.full((len(lines), max(1, *map(len, lines))), padding, np.int64)
    for target, line in zip(stacked, lines, strict=True):
        target[len(target) - len(line) :] = line
    return stacked


def union(lines: Sequence[Ints]) -> Ints:
    """Of ascending lines. Faster than NumPy's, which hashes."""
    if len(lines) == 1:
        return lines[0]
    rows = np.sort(np.concatenate(lines))
    return rows.compress(np.append(True, rows[1:] != rows[:-1])) if len(rows) else rows


def best_rows(rows: Ints, scores: Floats, count: int) -> Ints:
    """Ascending, if `rows` are."""
    return np.sort(rows[scores.argpartition(-count)[-count:]]) if len(rows) > count else rows


def nearby_popularity(user_count: Any, km: Any, prior: Any = AVERAGE_PRIOR) -> Any:
    """Higher for what is popular and near. Takes arrays or tensors."""
    return (user_count + prior) ** 0.5 / (km + 0.3)


def travel_penalty(km: Any) -> Any:
    """Puts what is around the user above their usual places in another city. Arrays or tensors.

    One city's data cannot teach a model this, so it is a fixed rule that starts at 50 km.
    """
    return ((km - 50) / 2).clip(0, (FAR_KM - 50) // 2)


def spare(allowed: Bools, is_unwanted: Bools, is_open_ended: Sequence[bool]) -> None:
    """Disallows unwanted candidates (G, C) for open-ended requests that have enough others.

    A model has learnt nothing of kinds that no one visits, so it would offer the plumber next door.
    """
    if is_unwanted.any():
        others = allowed & ~is_unwanted
        lines = np.array(is_open_ended) & (np.count_nonzero(others, axis=1) >= LONGEST_LIST)
        allowed[lines] = others[lines]


def allowed_choices(items: Items, own_rows: Ints, rows: Ints) -> Bools:
    """Applies the privacy rule to the own items and the candidates, and allows none twice.

    Each line of `rows` must be ascending.
    """
    count, own = own_rows.shape
    allowed = np.empty((count, own + rows.shape[1]), bool)
    allowed[:, :own] = items.shown[own_rows]
    allowed[:, own:] = items.public[rows]
    if len(rows) == 1:
        found = rows[0, :-1].searchsorted(own_rows)
    else:
        found = np.array([r[:-1].searchsorted(o) for r, o in zip(rows, own_rows, strict=True)])
    asked, slot = np.nonzero(rows[np.arange(len(rows))[:, None], found] == own_rows)
    allowed[asked, own + found[asked, slot]] = False
    return allowed
