"""Short names for NumPy array types, and steps that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]


def is_among_first(groups: Ints, most: int) -> Bools:
    """Marks the first `most` entries of each group."""
    is_marked: Bools = count_earlier(groups[None])[0] < most
    return is_marked


def count_earlier(groups: Ints) -> Ints:
    """For each entry, the earlier ones of its line and its group. Groups are under 2**40."""
    keys = (np.arange(len(groups))[:, None] << 40 | groups).ravel()
    order, earlier = keys.argsort(stable=True), np.empty(len(keys), np.int64)
    ordered = keys[order]
    earlier[order] = np.arange(len(keys)) - ordered.searchsorted(ordered)
    return earlier.reshape(groups.shape)


def places_among(values: Ints, ascending: Ints) -> tuple[Ints, Bools]:
    """Each value's index in `ascending`, which must not be empty, and whether it is there."""
    found = ascending[:-1].searchsorted(values)
    return found, ascending.take(found) == values


def is_among(values: Ints, ascending: Ints) -> Bools:
    """Far quicker than `np.isin` for short arrays."""
    return places_among(values, ascending)[1] if len(ascending) else np.zeros(values.shape, bool)
