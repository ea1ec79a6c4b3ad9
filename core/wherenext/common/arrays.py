"""Short names for NumPy array types, and a step that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]


def is_among_first(groups: Ints, most: int) -> Bools:
    """Marks the first `most` entries of each group."""
    order = groups.argsort(stable=True)
    is_marked = np.empty(len(groups), bool)
    is_marked[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order]) < most
    return is_marked
