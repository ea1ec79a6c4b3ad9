"""How likely a place with unknown hours is to be in use, by when its type is visited."""

import numpy as np

from wherenext.common.arrays import Floats, Ints
from wherenext.ranking.place_types import USUAL_HOURS

UNLIKELY = -18  # the log factor of a place that is probably closed


class VisitHours:
    def log_factors(self, rows: Ints, types: Ints, minutes: Ints) -> Floats:
        usual = USUAL_HOURS[types, minutes // 60 % 24]
        return np.where(usual < 0.1, np.float32(UNLIKELY), np.float32(0))
