"""Which places a page may be about, or list."""

import numpy as np

from wherenext.common.arrays import Bools, Ints, is_among
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.history import History


def may_see(catalogue: Catalogue, history: History, rows: Ints) -> Bools:
    """A history holds only the places that are public, or that the user's check-ins open."""
    is_own = is_among(rows, np.sort(history.rows))
    return catalogue.public.take(rows) | (catalogue.shown.take(rows) & is_own)
